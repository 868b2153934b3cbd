# All that `slipway worker --controllers managed-os` needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slipway-managed-os
rules:
  # `patch` is for the version label, and for the annotation that keeps statuses in order.
  - apiGroups: [rancheros.cattle.io, elemental.cattle.io]
    resources: [managedosimages]
    verbs: [get, list, watch, patch]
  - apiGroups: [rancheros.cattle.io, elemental.cattle.io]
    resources: [managedosimages/status]
    verbs: [patch]
  # Some clusters ask for this before an owner reference may set blockOwnerDeletion.
  - apiGroups: [rancheros.cattle.io]
    resources: [managedosimages/finalizers]
    verbs: [update]
  - apiGroups: [rancheros.cattle.io, elemental.cattle.io]
    resources: [managedosversions]
    verbs: [get, list, watch]
  - apiGroups: [fleet.cattle.io]
    resources: [bundles]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [management.cattle.io]
    resources: [settings]
    resourceNames: [system-default-registry]
    verbs: [get, list, watch]
  # Its UID names the cluster, unless the worker is given --source.
  - apiGroups: ['']
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
