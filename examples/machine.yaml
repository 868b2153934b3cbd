# The smallest useful manifest: one Ubuntu VM on DHCP that you can log in to.
# Export the variables and apply it: slipway apply -f machine.yaml --env --wait address
apiVersion: v1
kind: Secret
metadata:
  name: proxmox
stringData:
  PROXMOX_TOKENID: '${PROXMOX_TOKENID}' # such as slipway@pve!cli
  PROXMOX_SECRET: '${PROXMOX_SECRET}'
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxCluster
metadata:
  name: lab
spec:
  serverRef:
    endpoint: '${PROXMOX_URL}' # such as https://pve1.example.com:8006
    secretRef: { name: proxmox }
    tls:
      # The certificate's SHA-256, which lasts until it is renewed. For good, put /etc/pve/pve-root-ca.pem in `ca`,
      # as `slipway init` does. Leave `tls` out if a public authority signed it.
      fingerprints: ['${PROXMOX_FINGERPRINT}']
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: first
spec:
  image:
    url: https://cloud-images.ubuntu.com/releases/noble/release/ubuntu-24.04-server-cloudimg-amd64.img
  hardware: { cpu: 2, memory: 2048, disk: 20G }
  cloudInit:
    user:
      ssh_authorized_keys: ['${SSH_PUBLIC_KEY}']
