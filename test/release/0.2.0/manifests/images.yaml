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
  machineImages:
    - name: ubuntu
      versions:
        - version: '24.04'
          sourceURL: https://images.example/noble.img
          checksum: 0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
          checksumType: sha256
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: clone-by-vmid
spec:
  image:
    template: 9000
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: clone-by-name
spec:
  image:
    template: noble
  hardware:
    disk: +5G
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: cached
spec:
  image:
    url: https://images.example/noble.img
    cache: template
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: catalogued
spec:
  image:
    name: ubuntu
    version: '24.04'
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: catalogued-and-cached
spec:
  image:
    name: ubuntu
    version: '24.04'
    cache: template
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: raw
spec:
  image:
    url: https://images.example/talos%20v1.9+nocloud.raw?token=abc
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: long-name
spec:
  image:
    url: https://images.example/long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-name.qcow2
