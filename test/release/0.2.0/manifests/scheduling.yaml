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
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: annotated
  annotations:
    node.qemu-scheduler/regex: pve[12]
    vmid.qemu-scheduler/range: 200-299
    slipway/spread: hard
    slipway/spread-group: db
    slipway/cpu-overcommit: '2'
    slipway/memory-overcommit: '1.5'
    slipway/builds-per-storage: '2'
    slipway/eject-seed: 'true'
spec:
  image:
    url: https://images.example/noble.img
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: patterned
  annotations:
    vmid.qemu-scheduler/regex: ^3..$
spec:
  image:
    url: https://images.example/noble.img
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: taken-over
spec:
  image:
    url: https://images.example/noble.img
  providerID: proxmox://6f1c2a34-9b7d-4e58-a0c3-5d2e8f7b1a96
  vmID: 300
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: empty-parts
spec:
  image:
    url: https://images.example/noble.img
  hardware:
    networkDevice: {}
    extraDisks: []
    extraNetworkDevices: []
  network:
    ipConfig: {}
  options: {}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: bare-parts
spec:
  image:
    url: https://images.example/noble.img
  hardware:
    extraDisks:
      - size: 10G
    extraNetworkDevices:
      - bridge: vmbr1
    pciDevices:
      - mapping: gpu
  network:
    ipConfig:
      ip: dhcp
