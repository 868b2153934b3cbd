# Whoever reaches Temporal or its UI can build and destroy VMs. These need a CNI that enforces network policies.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: temporal
  namespace: slipway-system
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: temporal }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 7233 }]
      from:
        - podSelector:
            matchExpressions:
              - { key: app.kubernetes.io/name, operator: In, values: [slipway, temporal-ui] }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: temporal-ui
  namespace: slipway-system
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: temporal-ui }
  policyTypes: [Ingress]
