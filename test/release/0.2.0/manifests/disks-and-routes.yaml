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
  name: db
spec:
  image:
    url: https://images.example/noble.img.xz
  hardware:
    diskOptions: { discard: false, ssd: true, iothread: true, backup: false, cache: writeback }
    extraDisks:
      - { size: 100G, ssd: true, backup: false }
  network:
    ipConfig:
      ip: 192.0.2.20/24
      gateway: 192.0.2.1
      routes:
        - { to: 10.8.0.0/16, via: 192.0.2.254, metric: 50 }
  options:
    ha: true
