apiVersion: rancheros.cattle.io/v1
kind: ManagedOSImage
metadata:
  name: edge-workers
  namespace: fleet-default
spec:
  osImage: registry.example.com:5000/os/edge:v1.4.2
  clusterTargets:
    - clusterSelector:
        matchLabels:
          tier: edge
  clusterRolloutStrategy:
    maxUnavailable: 25%
  nodeSelector:
    matchExpressions:
      - key: node-role.kubernetes.io/control-plane
        operator: DoesNotExist
  concurrency: 2
  drain:
    timeout: 300000000000
    ignoreDaemonSets: true
    deleteLocalData: true
  cloudConfig:
    write_files:
      - path: /etc/motd
        permissions: '0644'
        content: Upgraded through Fleet.
