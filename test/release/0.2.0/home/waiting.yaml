# It fits only once VM 8000 is gone.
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
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: waiting
spec:
  image:
    url: https://images.example/noble.img
  node: pve2
  hardware:
    memory: 32768
    disk: 20G
