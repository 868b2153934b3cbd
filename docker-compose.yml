# Temporal on PostgreSQL, its UI and a Slipway worker, for one host. docs/production.md says how to use it.
name: slipway

x-admin-tools: &admin-tools
  image: temporalio/admin-tools:${TEMPORAL_VERSION:-1.31.0}
  restart: on-failure:5
  entrypoint: [/bin/sh]
  volumes: ['./deploy/compose:/slipway:ro']

x-slipway: &slipway
  build: .
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ['no-new-privileges:true']
  restart: unless-stopped

services:
  postgres:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      # No default, since every user of the host can reach a container's own address.
      POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:?set it in .env, as docs/production.md shows}
    networks: [database]
    volumes: ['postgres:/var/lib/postgresql/data']
    healthcheck:
      # Over TCP, since the server that sets up a new volume listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, temporal]
      interval: 3s
      retries: 40

  schema:
    <<: *admin-tools
    command: [/slipway/schema.sh]
    environment:
      SQL_PASSWORD: *password
    networks: [database]
    depends_on:
      postgres: { condition: service_healthy }

  temporal:
    image: temporalio/server:${TEMPORAL_VERSION:-1.31.0}
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: '5432'
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: *password
      BIND_ON_IP: 0.0.0.0
      # Its four services share this container, and find each other at this address.
      TEMPORAL_BROADCAST_ADDRESS: 127.0.0.1
      # Fixed for good by the first start.
      NUM_HISTORY_SHARDS: '16'
      DYNAMIC_CONFIG_FILE_PATH: /slipway/dynamic-config.yaml
    networks: [default, database]
    ports: ['127.0.0.1:${SLIPWAY_COMPOSE_PORT:-7233}:7233']
    volumes: ['./deploy/compose:/slipway:ro']
    depends_on:
      schema: { condition: service_completed_successfully }
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, '7233']
      interval: 3s
      retries: 40

  namespace:
    <<: *admin-tools
    command: [/slipway/namespace.sh]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    depends_on:
      temporal: { condition: service_healthy }

  ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      # Browsers refuse this port, so no web page can go around the gate to the container's own address.
      TEMPORAL_UI_PORT: '10080'
    depends_on:
      temporal: { condition: service_healthy }

  ui-gate:
    image: nginx:1.28-alpine
    restart: unless-stopped
    ports: ['127.0.0.1:${SLIPWAY_COMPOSE_UI_PORT:-8233}:8080']
    volumes: ['./deploy/compose/ui-gate.conf:/etc/nginx/conf.d/default.conf:ro']
    depends_on: [ui]

  worker:
    <<: *slipway
    command: [worker, --health-address, ':9440']
    # Secrets have mode 0600, so this must be the user who runs `slipway apply`.
    user: ${SLIPWAY_UID:-1000}
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ['127.0.0.1:${SLIPWAY_COMPOSE_HEALTH_PORT:-9440}:9440']
    volumes:
      - type: bind
        source: ${SLIPWAY_HOME:-~/.local/state/slipway}/secrets
        target: /var/lib/slipway/secrets
        read_only: true
        # Docker would make it root's, and `slipway apply` could not write to it.
        bind: { create_host_path: false }
      # The worker writes the backups of Kubernetes clusters here, and `slipway restore` reads them.
      - type: bind
        source: ${SLIPWAY_HOME:-~/.local/state/slipway}/backups
        target: /var/lib/slipway/backups
        bind: { create_host_path: false }
      # The worker keeps a copy of each seed here, to give it to a VM on another host.
      - type: bind
        source: ${SLIPWAY_HOME:-~/.local/state/slipway}/seeds
        target: /var/lib/slipway/seeds
        bind: { create_host_path: false }
      # Images are unpacked here. A tmpfs would hold them in memory.
      - { type: volume, source: spool, target: /tmp }
    stop_grace_period: 30s
    depends_on:
      namespace: { condition: service_completed_successfully }
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:9440/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
      interval: 10s
      start_period: 60s

  simulator:
    <<: *slipway
    profiles: [simulator]
    command: [sim, proxmox, --config, /slipway/simulator.yaml, --port, '8006']
    # It binds loopback only, so it shares the worker's.
    network_mode: service:worker
    volumes: ['./deploy/compose:/slipway:ro']

networks:
  database:
    internal: true

volumes:
  postgres:
  spool:
