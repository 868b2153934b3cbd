# A machine for each way to build one, one that fails, a pool and a Worker.
apiVersion: v1
kind: Secret
metadata:
  name: proxmox
stringData:
  PROXMOX_TOKENID: ${PROXMOX_TOKENID}
  PROXMOX_SECRET: ${PROXMOX_SECRET}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxCluster
metadata:
  name: lab
spec:
  serverRef:
    endpoint: ${PROXMOX_URL}
    secretRef:
      name: proxmox
    tls:
      fingerprints:
        - ${PROXMOX_FINGERPRINT}
---
apiVersion: v1
kind: Secret
metadata:
  name: join
stringData:
  value: |
    #cloud-config
    packages: [nginx]
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: imported
spec:
  image:
    url: https://images.example/noble.img
  options:
    tags:
      - web
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: cloned
spec:
  image:
    template: 9000
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: cached
spec:
  image:
    url: https://images.example/talos.raw
    checksum: 0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
    checksumType: sha256
    cache: template
---
apiVersion: ipam.cluster.x-k8s.io/v1alpha2
kind: InClusterIPPool
metadata:
  name: nodes
spec:
  addresses:
    - 192.0.2.10-192.0.2.49
  prefix: 24
  gateway: 192.0.2.1
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: pooled
  annotations:
    slipway/ip-pool: InClusterIPPool/nodes
spec:
  image:
    url: https://images.example/noble.img
  options:
    pool: k8s
    description: Our own words
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: failed
spec:
  image:
    template: missing
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachineTemplate
metadata:
  name: web
spec:
  template:
    spec:
      image:
        url: https://images.example/noble.img
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineDeployment
metadata:
  name: web
spec:
  clusterName: lab
  template:
    spec:
      clusterName: lab
      bootstrap:
        dataSecretName: join
      infrastructureRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
        kind: ProxmoxMachineTemplate
        name: web
---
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
            endpoint: ${PROXMOX_URL}
            tls:
              fingerprints:
                - ${PROXMOX_FINGERPRINT}
            zones:
              - name: rack-a
                hosts:
                  - pve1
        machineImages:
          - name: ubuntu
            versions:
              - version: '22.04'
                sourceURL: https://images.example/noble.img
  shoot:
    apiVersion: core.gardener.cloud/v1beta1
    kind: Shoot
    spec:
      kubernetes:
        version: 1.33.4
---
apiVersion: extensions.gardener.cloud/v1alpha1
kind: Worker
metadata:
  name: shoot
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
      minimum: 1
      maximum: 1
      maxSurge: 1
      maxUnavailable: 0
      zones:
        - rack-a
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
