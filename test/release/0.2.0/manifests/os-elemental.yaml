apiVersion: elemental.cattle.io/v1beta1
kind: ManagedOSVersion
metadata:
  name: store-os-v2.1.0
  namespace: fleet-default
spec:
  type: container
  version: v2.1.0
  metadata:
    displayName: Store OS 2.1
    upgradeImage: registry.example.com/os/store@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
---
apiVersion: elemental.cattle.io/v1beta1
kind: ManagedOSImage
metadata:
  name: store-berlin
  namespace: fleet-default
spec:
  managedOSVersionName: store-os-v2.1.0
  clusterTargets:
    - clusterName: store-berlin
  drain: null
