# All that `slipway worker --controllers gardener` needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slipway-gardener
rules:
  - apiGroups: [extensions.gardener.cloud]
    resources: [workers]
    verbs: [get, list, watch, patch]
  - apiGroups: [extensions.gardener.cloud]
    resources: [workers/status]
    verbs: [patch]
  - apiGroups: [extensions.gardener.cloud]
    resources: [clusters]
    verbs: [get, list, watch]
  # Type proxmox needs only `get` here, and none of the five rules that follow.
  - apiGroups: ['']
    resources: [secrets]
    verbs: [get, list, create, update, delete]
  - apiGroups: [machine.sapcloud.io]
    resources: [machineclasses, machinedeployments]
    verbs: [get, list, create, update, delete]
  # `create` is for a restore, and `patch` for the label that skips draining.
  - apiGroups: [machine.sapcloud.io]
    resources: [machinesets, machines]
    verbs: [get, list, create, patch]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [machine-controller-manager]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments/scale]
    resourceNames: [machine-controller-manager]
    verbs: [patch]
  # To restart a machine-controller-manager that is stuck.
  - apiGroups: ['']
    resources: [pods]
    verbs: [list, delete]
  # Its UID names the cluster, unless the worker is given --source.
  - apiGroups: ['']
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
