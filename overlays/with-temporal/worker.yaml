apiVersion: apps/v1
kind: Deployment
metadata:
  name: slipway
  namespace: slipway-system
spec:
  template:
    spec:
      volumes:
        - { name: setup, configMap: { name: temporal-setup } }
      initContainers:
        - name: namespace
          image: temporalio/admin-tools
          command: [sh, /slipway/namespace.sh]
          env:
            - { name: TEMPORAL_ADDRESS, value: 'temporal:7233' }
          envFrom:
            - secretRef: { name: slipway-env, optional: true }
          volumeMounts:
            - { name: setup, mountPath: /slipway }
          resources:
            requests: { cpu: 10m, memory: 64Mi }
          securityContext:
            runAsUser: 1000
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      containers:
        - name: manager
          env:
            - { name: SLIPWAY_DEFAULT_TEMPORAL_ADDRESS, value: 'temporal:7233' }
