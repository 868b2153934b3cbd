# `slipway server`, with Temporal on PostgreSQL and its UI, for one host. docs/production.md says how to use it.
name: slipway

x-admin-tools: &admin-tools
  image: temporalio/admin-tools:${TEMPORAL_VERSION:-1.31.0}
  restart: on-failure:5
  entrypoint: [/bin/sh]
  volumes: ['./deploy/compose:/slipway:ro']

x-confined: &confined
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ['no-new-privileges:true']
  restart: unless-stopped

services:
  # Every user of the host can reach a container's own address. So all others share this container's network, and only the
  # server listens beyond its loopback. It does nothing else, so that the others can restart without losing each other.
  door:
    <<: *confined
    # Not Slipway's, or each upgrade would take the network away from Temporal. Any image has `sleep`.
    image: &ui-image temporalio/ui:2.49.1
    entrypoint: [sleep, infinity]
    ports: ['${SLIPWAY_COMPOSE_LISTEN:-7443}:7443']

  postgres:
    image: postgres:16
    restart: unless-stopped
    command: [postgres, -c, listen_addresses=127.0.0.1]
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:?set it in .env, as docs/production.md shows}
      # By default it asks for no password on loopback.
      POSTGRES_INITDB_ARGS: --auth-host=scram-sha-256
    network_mode: service:door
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
      SQL_HOST: 127.0.0.1
      SQL_PASSWORD: *password
    network_mode: service:door
    depends_on:
      postgres: { condition: service_healthy }

  temporal:
    image: temporalio/server:${TEMPORAL_VERSION:-1.31.0}
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: '5432'
      POSTGRES_SEEDS: 127.0.0.1
      POSTGRES_USER: temporal
      POSTGRES_PWD: *password
      BIND_ON_IP: 127.0.0.1
      TEMPORAL_BROADCAST_ADDRESS: 127.0.0.1
      # The server checks the tokens. Temporal warns that later versions will need this.
      TEMPORAL_ALLOW_NO_AUTH: 'true'
      # Fixed for good by the first start.
      NUM_HISTORY_SHARDS: '16'
      DYNAMIC_CONFIG_FILE_PATH: /slipway/dynamic-config.yaml
    network_mode: service:door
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
      TEMPORAL_ADDRESS: 127.0.0.1:7233
    network_mode: service:door
    depends_on:
      temporal: { condition: service_healthy }

  ui:
    image: *ui-image
    restart: unless-stopped
    network_mode: service:door
    volumes: ['./deploy/compose/ui.yaml:/home/ui-server/config/docker.yaml:ro']
    depends_on:
      temporal: { condition: service_healthy }

  server:
    <<: *confined
    build: .
    command: [server, --listen, ':7443', --url, '${SLIPWAY_URL:-https://localhost:7443}']
    # The owner of the home.
    user: ${SLIPWAY_UID:-1000}
    environment:
      TEMPORAL_ADDRESS: 127.0.0.1:7233
      TEMPORAL_UI_URL: http://127.0.0.1:8233
      # The home may hold its owner's login, and `docker compose exec` must work even if that token is revoked.
      SLIPWAY_SERVER: none
      SLIPWAY_WEBHOOK_URL: ${SLIPWAY_WEBHOOK_URL:-}
      SLIPWAY_EVENT_DAYS: ${SLIPWAY_EVENT_DAYS:-}
      SLIPWAY_IMAGE_LIMIT: ${SLIPWAY_IMAGE_LIMIT:-}
    network_mode: service:door
    volumes:
      - type: bind
        source: ${SLIPWAY_HOME:-~/.local/state/slipway}
        target: /var/lib/slipway
        # Docker would make it root's.
        bind: { create_host_path: false }
      # Images are unpacked here. A tmpfs would hold them in memory.
      - { type: volume, source: spool, target: /tmp }
    stop_grace_period: 30s
    depends_on:
      namespace: { condition: service_completed_successfully }
    healthcheck:
      # It answers once its worker is ready. The script has no spaces, at which some versions of Podman would split it.
      test: [CMD, node, -e, "https.get('https://127.0.0.1:7443',{rejectUnauthorized:false},()=>process.exit())"]
      interval: 10s
      # An upgrade of many workflows comes first.
      start_period: 10m

  simulator:
    <<: *confined
    build: .
    profiles: [simulator]
    command: [sim, proxmox, --config, /slipway/simulator.yaml, --port, '8006']
    network_mode: service:door
    volumes: ['./deploy/compose:/slipway:ro']

volumes:
  postgres:
  spool:
