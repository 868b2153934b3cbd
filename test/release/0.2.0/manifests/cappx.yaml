apiVersion: v1
kind: Secret
metadata:
  name: proxmox
  namespace: capi
stringData:
  PROXMOX_TOKENID: slipway@pve!ci
  PROXMOX_SECRET: hush
---
apiVersion: v1
kind: Secret
metadata:
  name: join
  namespace: capi
stringData:
  value: |
    #cloud-config
    packages: [nginx]
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: Cluster
metadata:
  name: prod
  namespace: capi
spec:
  infrastructureRef:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: ProxmoxCluster
    name: prod
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxCluster
metadata:
  name: prod
  namespace: capi
  labels:
    cluster.x-k8s.io/cluster-name: prod
spec:
  serverRef:
    endpoint: pve1.example
    secretRef:
      name: proxmox
  controlPlaneEndpoint:
    host: 192.0.2.5
    port: 6443
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: Machine
metadata:
  name: prod-cp-x7k2p
  namespace: capi
  labels:
    cluster.x-k8s.io/cluster-name: prod
    cluster.x-k8s.io/control-plane: ''
spec:
  clusterName: prod
  version: v1.30.2
  failureDomain: pve2
  bootstrap:
    dataSecretName: join
  infrastructureRef:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: ProxmoxMachine
    name: prod-cp-x7k2p
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: prod-cp-x7k2p
  namespace: capi
  labels:
    cluster.x-k8s.io/cluster-name: prod
spec:
  image:
    url: https://images.example/noble.img
    checksum: 0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
    checksumType: sha256
  hardware:
    cpu: 4
    memory: 8192
  cloudInit:
    user:
      packages:
        - socat
      writeFiles:
        - path: /etc/modules-load.d/k8s.conf
          owner: root:root
          permissions: '0640'
          content: |
            overlay
      runCmd:
        - modprobe overlay
