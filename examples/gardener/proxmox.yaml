# A Gardener Worker of type proxmox: three VMs over three zones. It needs no Kubernetes.
# Put in your hosts, export the variables and apply it: slipway apply -f proxmox.yaml --env
apiVersion: v1
kind: Secret
metadata:
  name: cloudprovider
stringData:
  PROXMOX_TOKENID: ${PROXMOX_TOKENID}
  PROXMOX_SECRET: ${PROXMOX_SECRET}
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
  # The Worker's namespace.
  name: default
spec:
  cloudProfile:
    apiVersion: core.gardener.cloud/v1beta1
    kind: CloudProfile
    spec:
      machineTypes:
        - { name: medium, cpu: '2', memory: 4Gi, storage: { size: 30Gi } }
      volumeTypes:
        - { name: local, class: local-lvm }
      providerConfig:
        apiVersion: proxmox.provider.extensions.gardener.cloud/v1alpha1
        kind: CloudProfileConfig
        regions:
          - name: lab
            endpoint: ${PROXMOX_URL}
            tls: { fingerprints: ['${PROXMOX_FINGERPRINT}'] }
            zones:
              - { name: rack-a, hosts: [pve1] }
              - { name: rack-b, hosts: [pve2] }
              - { name: rack-c, hosts: [pve3] }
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
      kubernetes: { version: 1.33.4 }
---
apiVersion: extensions.gardener.cloud/v1alpha1
kind: Worker
metadata:
  name: web
spec:
  type: proxmox
  region: lab
  secretRef: { name: cloudprovider }
  pools:
    - name: cpu
      machineType: medium
      machineImage: { name: ubuntu, version: '22.04' }
      minimum: 3
      maximum: 3
      maxSurge: 1
      maxUnavailable: 0
      zones: [rack-a, rack-b, rack-c]
      userDataSecretRef: { name: user-data, key: cloud_config }
      providerConfig:
        apiVersion: proxmox.provider.extensions.gardener.cloud/v1alpha1
        kind: WorkerConfig
        hardware:
          cpuType: host
          networkDevice: { bridge: vmbr0 }
