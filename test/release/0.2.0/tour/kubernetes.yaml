# An object for each workflow that only Kubernetes starts. Those of Cluster API wait for an owner.
apiVersion: rancheros.cattle.io/v1
kind: ManagedOSImage
metadata:
  name: edge
  namespace: default
spec:
  osImage: rancher/os2:v1
  clusterTargets:
    - clusterName: edge
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxCluster
metadata:
  name: lab
  namespace: default
spec:
  serverRef:
    endpoint: pve1.example
    secretRef:
      name: proxmox
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachine
metadata:
  name: web
  namespace: default
spec:
  image:
    url: https://images.example/noble.img
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ProxmoxMachineTemplate
metadata:
  name: web
  namespace: default
spec:
  template:
    spec:
      image:
        url: https://images.example/noble.img
---
apiVersion: management.cattle.io/v3
kind: Setting
metadata:
  name: system-default-registry
value: ''
