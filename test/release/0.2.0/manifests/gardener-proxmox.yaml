apiVersion: v1
kind: Secret
metadata:
  name: cloudprovider
stringData:
  PROXMOX_TOKENID: slipway@pve!ci
  PROXMOX_SECRET: hush
---
apiVersion: v1
kind: Secret
metadata:
  name: user-data
stringData:
  cloud_config: |
    #cloud-config
    write_files:
      - { path: /etc/machine-name, content: <<MACHINE_NAME>> }
---
apiVersion: extensions.gardener.cloud/v1alpha1
kind: Cluster
metadata:
  name: default
spec:
  cloudProfile:
    apiVersion: core.gardener.cloud/v1beta1
    kind: CloudProfile
    spec:
      machineTypes:
        - name: medium
          cpu: '2'
          memory: 4Gi
          storage:
            size: 30Gi
      volumeTypes:
        - name: local
          class: local-lvm
      providerConfig:
        apiVersion: proxmox.provider.extensions.gardener.cloud/v1alpha1
        kind: CloudProfileConfig
        regions:
          - name: lab
            endpoint: https://pve1.example:8006
            tls:
              fingerprints:
                - AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB:AB
            zones:
              - name: rack-a
                hosts:
                  - pve1
              - name: rack-b
                hosts:
                  - pve2
              - name: rack-c
                hosts:
                  - pve3
        machineImages:
          - name: ubuntu
            versions:
              - version: '22.04'
                sourceURL: https://cloud-images.ubuntu.com/jammy/current/jammy-server-cloudimg-amd64.img
              - version: '24.04'
                sourceURL: https://cloud-images.ubuntu.com/noble/current/noble-server-cloudimg-amd64.img
  shoot:
    apiVersion: core.gardener.cloud/v1beta1
    kind: Shoot
    spec:
      kubernetes:
        version: 1.33.4
      systemComponents:
        nodeLocalDNS:
          enabled: true
      provider:
        workers:
          - name: legacy
            cri:
              name: containerd
    status:
      credentials:
        rotation:
          certificateAuthorities:
            lastInitiationTime: 2024-05-01T12:00:00+02:00
          serviceAccountKey:
            lastInitiationTime: 2024-06-01T00:00:00Z
---
apiVersion: extensions.gardener.cloud/v1alpha1
kind: Worker
metadata:
  name: web
spec:
  type: proxmox
  region: lab
  secretRef:
    name: cloudprovider
  pools:
    - name: cpu
      machineType: medium
      machineImage:
        name: ubuntu
        version: '22.04'
      minimum: 3
      maximum: 3
      maxSurge: 1
      maxUnavailable: 0
      zones:
        - rack-a
        - rack-b
        - rack-c
      userDataSecretRef:
        name: user-data
        key: cloud_config
      providerConfig:
        apiVersion: proxmox.provider.extensions.gardener.cloud/v1alpha1
        kind: WorkerConfig
        hardware:
          cpuType: host
          networkDevice:
            bridge: vmbr0
    - name: legacy
      machineType: medium
      machineImage:
        name: ubuntu
        version: '22.04'
      minimum: 3
      maximum: 3
      maxSurge: 1
      maxUnavailable: 0
      zones:
        - rack-a
        - rack-b
        - rack-c
      userDataSecretRef:
        name: user-data
        key: cloud_config
    - name: agent
      machineType: medium
      machineImage:
        name: ubuntu
        version: '22.04'
      minimum: 3
      maximum: 3
      maxSurge: 1
      maxUnavailable: 0
      zones:
        - rack-a
        - rack-b
        - rack-c
      userDataSecretRef:
        name: user-data
        key: cloud_config
      providerConfig:
        apiVersion: proxmox.provider.extensions.gardener.cloud/v1alpha1
        kind: WorkerConfig
        hardware:
          cpuType: host
          networkDevice:
            bridge: vmbr0
        image:
          cache: template
        options:
          onBoot: true
        minReadySeconds: 30
      nodeAgentSecretName: gardener-node-agent-4692a28d
      volume:
        type: local
        size: 40Gi
      dataVolumes:
        - name: data
          type: local
          size: 10Gi
