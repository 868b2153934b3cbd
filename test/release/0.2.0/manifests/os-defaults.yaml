apiVersion: rancheros.cattle.io/v1
kind: ManagedOSImage
metadata:
  name: minimal
  namespace: fleet-default
spec:
  osImage: rancher/os2:v1
  clusterTargets:
    - clusterName: minimal
---
apiVersion: elemental.cattle.io/v1beta1
kind: ManagedOSImage
metadata:
  name: drained
  namespace: fleet-default
spec:
  osImage: rancher/os2:v1
  clusterTargets:
    - clusterName: drained
  cordon: false
  cloudConfig:
    runcmd:
      - a && b > c
  prepare:
    image: busybox
    command:
      - 'true'
---
apiVersion: elemental.cattle.io/v1beta1
kind: ManagedOSImage
metadata:
  name: a-name-that-is-too-long-for-kubernetes-once-it-has-its-prefix-1
  namespace: fleet-default
spec:
  osImage: rancher/os2:v1
  clusterTargets:
    - clusterName: a-name-that-is-too-l
---
apiVersion: management.cattle.io/v3
kind: Setting
metadata:
  name: system-default-registry
value: mirror.example
