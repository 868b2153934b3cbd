# Slipway with PostgreSQL, Temporal and its UI. docs/cluster-api.md says how to install it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../deploy
  - ../../deploy/compose
  - temporal.yaml
  - ui.yaml
  - network-policy.yaml
patches:
  - path: worker.yaml
images:
  - { name: postgres, newTag: '16' }
  - { name: temporalio/server, newTag: 1.31.0 }
  - { name: temporalio/admin-tools, newTag: 1.31.0 }
  - { name: temporalio/ui, newTag: 2.49.1 }
