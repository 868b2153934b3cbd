# The Cluster API provider: kubectl apply -k deploy. docs/cluster-api.md shows how to set the image and Temporal.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs: { cluster.x-k8s.io/provider: infrastructure-slipway, clusterctl.cluster.x-k8s.io: '' }
resources:
  - crds/infrastructure.cluster.x-k8s.io_proxmoxclusters.yaml
  - crds/infrastructure.cluster.x-k8s.io_proxmoxclustertemplates.yaml
  - crds/infrastructure.cluster.x-k8s.io_proxmoxmachines.yaml
  - crds/infrastructure.cluster.x-k8s.io_proxmoxmachinetemplates.yaml
  - rbac/cluster-api.yaml
  - cluster-api/worker.yaml
