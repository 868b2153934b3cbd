apiVersion: v1
kind: Secret
metadata:
  name: proxmox
stringData:
  PROXMOX_TOKENID: slipway@pve!ci
  PROXMOX_SECRET: hush
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxCluster
metadata:
  name: lab
spec:
  serverRef:
    endpoint: pve1.example
    secretRef:
      name: proxmox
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
kind: ProxmoxMachineTemplate
metadata:
  name: node
spec:
  template:
    spec:
      image:
        url: https://images.example/noble.img
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: servers
  annotations:
    slipway/naming: ordinal
    slipway/ip-pool: InClusterIPPool/nodes
    slipway/require-kubeconfig: 'true'
spec:
  clusterName: lab
  replicas: 3
  template:
    spec:
      bootstrap:
        dataSecretName: join
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: ProxmoxMachineTemplate
        name: node
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: agents
  annotations:
    slipway/update: in-place
    slipway/heal-after: 10m
spec:
  clusterName: lab
  replicas: 3
  template:
    spec:
      bootstrap:
        dataSecretName: join
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: ProxmoxMachineTemplate
        name: node
