# A machine to resize, and a pool that heals and takes changes in place. docs/day-two.md walks through both.
# It needs a ProxmoxCluster that has been applied, such as the one that `slipway init` writes.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: db
spec:
  image:
    url: https://cloud-images.ubuntu.com/releases/noble/release/ubuntu-24.04-server-cloudimg-amd64.img
  hardware: { cpu: 2, memory: 4096, disk: 20G }
  options: { onBoot: true }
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
      options: { onBoot: true }
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: web
  annotations:
    slipway/update: in-place
    slipway/heal-after: 30s # For a rehearsal. On real hosts, outlast a reboot: 10m.
spec:
  clusterName: lab
  replicas: 3
  template:
    spec:
      clusterName: lab
      infrastructureRef: { apiGroup: infrastructure.cluster.x-k8s.io, kind: ProxmoxMachineTemplate, name: web }
