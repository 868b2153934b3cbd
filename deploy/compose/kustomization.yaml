# Gives overlays/with-temporal the same scripts and settings that Docker Compose uses.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: slipway-system
configMapGenerator:
  - name: temporal-setup
    files: [dynamic-config.yaml, namespace.sh, schema.sh]
