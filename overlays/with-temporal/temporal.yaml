apiVersion: v1
kind: Service
metadata:
  name: temporal
  namespace: slipway-system
spec:
  selector: { app.kubernetes.io/name: temporal }
  ports:
    - { name: grpc, port: 7233 }
---
# PostgreSQL shares Temporal's pod and listens on its loopback, so nothing else can reach it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: temporal
  namespace: slipway-system
spec:
  # A second one would have a database of its own.
  replicas: 1
  serviceName: temporal
  selector:
    matchLabels: { app.kubernetes.io/name: temporal }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
  template:
    metadata:
      labels: { app.kubernetes.io/name: temporal }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        # The user `postgres` of its image.
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      volumes:
        - { name: setup, configMap: { name: temporal-setup } }
        - { name: socket, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
      initContainers:
        # The first start makes the password, and keeps it beside the data.
        - name: password
          image: postgres
          command: [sh, -ec]
          args:
            - |
              if [ -s /data/password ]; then exit 0; fi
              umask 077
              od -An -N24 -tx1 /dev/urandom | tr -dc 0-9a-f > /data/password
          volumeMounts:
            - { name: data, mountPath: /data }
          resources: &small
            requests: { cpu: 10m, memory: 32Mi }
          securityContext: &restricted
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
        - name: postgres
          image: postgres
          # A sidecar: it starts before what follows, and stops after it.
          restartPolicy: Always
          args: [postgres, -c, listen_addresses=127.0.0.1]
          env:
            - { name: PGDATA, value: /data/postgres }
            - { name: POSTGRES_USER, value: temporal }
            - { name: POSTGRES_PASSWORD_FILE, value: /data/password }
            - { name: POSTGRES_INITDB_ARGS, value: --auth-host=scram-sha-256 }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: socket, mountPath: /var/run/postgresql }
            - { name: tmp, mountPath: /tmp }
          # Over TCP, since the server that sets up a new volume listens only on its socket.
          startupProbe:
            exec: &postgres-answers
              command: [pg_isready, --host, 127.0.0.1, --username, temporal]
            periodSeconds: 3
            timeoutSeconds: 5
            failureThreshold: 200
          readinessProbe:
            exec: *postgres-answers
            timeoutSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 256Mi }
          securityContext: *restricted
        - name: schema
          image: temporalio/admin-tools
          command: [sh, -ec, 'SQL_PASSWORD=`cat /data/password` exec sh /slipway/schema.sh']
          env:
            - { name: SQL_HOST, value: 127.0.0.1 }
          volumeMounts: &password-and-setup
            - { name: data, mountPath: /data, readOnly: true }
            - { name: setup, mountPath: /slipway }
          resources: *small
          securityContext: *restricted
      containers:
        - name: temporal
          image: temporalio/server
          command: [sh, -ec, 'POSTGRES_PWD=`cat /data/password` exec temporal-server start']
          env:
            - { name: DB, value: postgres12 }
            - { name: DB_PORT, value: '5432' }
            - { name: POSTGRES_SEEDS, value: 127.0.0.1 }
            - { name: POSTGRES_USER, value: temporal }
            - { name: BIND_ON_IP, value: 0.0.0.0 }
            # Its four services share this container, and find each other at this address.
            - { name: TEMPORAL_BROADCAST_ADDRESS, value: 127.0.0.1 }
            # Fixed for good by the first start.
            - { name: NUM_HISTORY_SHARDS, value: '16' }
            - { name: DYNAMIC_CONFIG_FILE_PATH, value: /slipway/dynamic-config.yaml }
          ports:
            - { name: grpc, containerPort: 7233 }
          volumeMounts: *password-and-setup
          startupProbe:
            tcpSocket: { port: grpc }
            periodSeconds: 3
            failureThreshold: 100
          livenessProbe:
            tcpSocket: { port: grpc }
            timeoutSeconds: 5
          readinessProbe:
            grpc: { port: 7233, service: temporal.api.workflowservice.v1.WorkflowService }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 200m, memory: 512Mi }
          securityContext: *restricted
