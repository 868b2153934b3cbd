# The service is stopped while Proxmox is creating these two.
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
apiVersion: cluster.x-k8s.io/v1beta1
kind: Machine
metadata:
  name: half-imported
spec:
  clusterName: lab
  bootstrap:
    dataSecretName: join
  infrastructureRef:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: ProxmoxMachine
    name: half-imported
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: half-imported
spec:
  image:
    url: https://images.example/noble.img
  node: pve1
  hardware:
    memory: 2048
    disk: 20G
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: half-cloned
spec:
  image:
    template: 9000
  node: pve1
  hardware:
    memory: 2048
    disk: 20G
