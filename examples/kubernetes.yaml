# A Kubernetes cluster of three servers and two pools. docs/kubernetes.md has every field.
# Put in your own addresses, export the variables and apply it: slipway apply -f kubernetes.yaml --env
# Then: slipway kubeconfig prod > prod.kubeconfig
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
apiVersion: slipway/v1alpha1
kind: KubernetesCluster
metadata:
  name: prod
spec:
  version: v1.34.3 # To upgrade, edit this and apply.
  network:
    addresses: [192.0.2.10-192.0.2.49]
    prefix: 24
    gateway: 192.0.2.1
    api: 192.0.2.9 # A free address, which follows a healthy server.
  controlPlane: { replicas: 3 }
  pools:
    - name: general
      replicas: 3
      machine: { hardware: { cpu: 4, memory: 8192 } }
    - name: batch
      replicas: 1
      machine: { hardware: { cpu: 8, memory: 16384, disk: 100G } }
      labels: { example.com/work: batch }
      taints: [{ key: example.com/work, value: batch, effect: NoSchedule }]
  backups: { every: 6h, keep: 28 }
