# It has no login, and so no Service: reach it with `kubectl port-forward`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: temporal-ui
  namespace: slipway-system
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: temporal-ui }
  template:
    metadata:
      labels: { app.kubernetes.io/name: temporal-ui }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: ui
          image: temporalio/ui
          env:
            - { name: TEMPORAL_ADDRESS, value: 'temporal:7233' }
          ports:
            - { name: http, containerPort: 8080 }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 10m, memory: 64Mi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
