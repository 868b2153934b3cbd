# Three machines over three zones. Change the image and apply it again, and they are replaced one at a time.
# Put in your hosts, export the variables and apply it: slipway apply -f pool.yaml --env
apiVersion: v1
kind: Secret
metadata:
  name: proxmox
stringData:
  PROXMOX_TOKENID: '${PROXMOX_TOKENID}'
  PROXMOX_SECRET: '${PROXMOX_SECRET}'
---
apiVersion: v1
kind: Secret
metadata:
  name: web-bootstrap
stringData:
  value: |
    #cloud-config
    packages: [nginx]
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxCluster
metadata:
  name: lab
spec:
  serverRef:
    endpoint: '${PROXMOX_URL}'
    secretRef: { name: proxmox }
    tls:
      fingerprints: ['${PROXMOX_FINGERPRINT}']
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachineTemplate
metadata:
  name: web
spec:
  template:
    spec:
      image:
        url: https://cloud-images.ubuntu.com/releases/noble/release/ubuntu-24.04-server-cloudimg-amd64.img
      hardware: { cpu: 2, memory: 2048, disk: 20G }
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: web
  annotations:
    slipway/zones: a=pve1;b=pve2;c=pve3
spec:
  clusterName: lab
  replicas: 3
  rollout:
    strategy:
      type: RollingUpdate
      rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    spec:
      clusterName: lab
      bootstrap: { dataSecretName: web-bootstrap }
      infrastructureRef: { apiGroup: infrastructure.cluster.x-k8s.io, kind: ProxmoxMachineTemplate, name: web }
