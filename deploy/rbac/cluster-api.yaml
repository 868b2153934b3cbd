# All that `slipway worker --controllers cluster-api` needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slipway-cluster-api
rules:
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [proxmoxclusters, proxmoxmachines]
    verbs: [get, list, watch, patch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [proxmoxmachinetemplates]
    verbs: [get, list, watch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [proxmoxclusters/status, proxmoxmachines/status, proxmoxmachinetemplates/status]
    verbs: [patch]
  # Some clusters ask for this before an IPAddressClaim's owner reference may set blockOwnerDeletion.
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [proxmoxmachines/finalizers]
    verbs: [update]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters, machines]
    verbs: [get, list, watch]
  - apiGroups: [ipam.cluster.x-k8s.io]
    resources: [ipaddressclaims]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [ipam.cluster.x-k8s.io]
    resources: [ipaddresses]
    verbs: [get]
  # `patch` is for the finalizer that keeps the Proxmox credentials until the last VM is gone.
  - apiGroups: ['']
    resources: [secrets]
    verbs: [get, list, watch, patch]
  - apiGroups: ['']
    resources: [events]
    verbs: [get, create, patch]
  # Its UID names the cluster, unless the worker is given --source.
  - apiGroups: ['']
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
