# Each service in a container of its own, and the example bank. See docs/deploying.md.
#
#   docker compose up --detach
#   docker compose run --rm client
#
# The profile `cluster` has two replicas of each, and three NATS servers. See docs/cluster.md.
#
#   docker compose --profile cluster up --detach gateway-1 gateway-2
#   docker compose --profile cluster run --rm cluster-client

x-container: &container
  image: ${SOAPSTONE_IMAGE:-soapstone:local}
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-environment: &environment
  SOAPSTONE_LISTEN: 0.0.0.0:8700
  SOAPSTONE_KEYS: /keys/keys.json
  SOAPSTONE_KEY_FILE: /keys/service.key
  SOAPSTONE_HUB: http://hub:8700
  SOAPSTONE_ALLOW: ${SOAPSTONE_ALLOW:-bank:8101-8103}
  SOAPSTONE_ALLOW_LISTEN: ${SOAPSTONE_ALLOW_LISTEN:-0.0.0.0:9100-9199}
  OTEL_EXPORTER_OTLP_ENDPOINT:

x-health: &health
  test: [CMD, soapstone, health]
  interval: 5s
  timeout: 5s

x-service: &service
  <<: *container
  environment:
    <<: *environment
    SOAPSTONE_RUNNER: http://runner:8700
    SOAPSTONE_SCHEDULER: http://scheduler:8700
    SOAPSTONE_EXECUTOR: http://executor:8700
    SOAPSTONE_REPORTER: http://reporter:8700
  healthcheck: *health
  restart: unless-stopped
  depends_on:
    tenant-key: {condition: service_completed_successfully}

x-replica: &replica
  <<: *service
  profiles: [cluster]
  networks: [cluster]
  environment:
    <<: *environment
    SOAPSTONE_NATS: nats://nats-1:4222,nats://nats-2:4222,nats://nats-3:4222
    SOAPSTONE_LEASE: ${SOAPSTONE_LEASE:-15s}

# Starting a Gateway starts all that stands behind it.
x-front: &front
  <<: *replica
  depends_on:
    tenant-key: {condition: service_completed_successfully}
    nats-1: {condition: service_started}
    nats-2: {condition: service_started}
    nats-3: {condition: service_started}
    runner-1: {condition: service_started}
    runner-2: {condition: service_started}
    scheduler-1: {condition: service_started}
    scheduler-2: {condition: service_started}
    executor-1: {condition: service_started}
    executor-2: {condition: service_started}
    reporter-1: {condition: service_started}
    reporter-2: {condition: service_started}

x-nats: &nats
  <<: *container
  image: ${NATS_IMAGE:-nats:2.10}
  pull_policy: if_not_present
  profiles: [cluster]
  networks: [cluster]
  restart: unless-stopped

services:
  # These two make the keys on the first start, and do nothing after that.
  service-key:
    <<: *container
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args: [BUILD_IMAGE, RUNTIME_IMAGE]
    command: keys add --service --keys /keys/keys.json --out /keys/service.key
    volumes: ["keys:/keys"]

  tenant-key:
    <<: *container
    command: keys add example --keys /keys/keys.json --out /tenant/example.key
    volumes: ["keys:/keys", "tenant:/tenant"]
    depends_on:
      service-key: {condition: service_completed_successfully}

  gateway:
    <<: *service
    command: serve gateway
    ports: ["127.0.0.1:${SOAPSTONE_PORT:-8700}:8700"]
    volumes: ["gateway:/data", "keys:/keys:ro"]

  runner:
    <<: *service
    command: serve runner --url http://runner:8700
    volumes: ["runner:/data", "keys:/keys:ro"]

  scheduler:
    <<: *service
    command: serve scheduler
    volumes: ["scheduler:/data", "keys:/keys:ro"]

  executor:
    <<: *service
    command: serve executor
    volumes: ["executor:/data", "keys:/keys:ro"]

  reporter:
    <<: *service
    command: serve reporter
    volumes: ["reporter:/data", "keys:/keys:ro"]

  hub:
    <<: *service
    command: serve hub
    ports: ["127.0.0.1:${SOAPSTONE_HUB_PORT:-8705}:8700"]
    volumes: ["hub:/data", "keys:/keys:ro"]

  bank: &bank
    <<: *container
    command: demo --serve --listen 0.0.0.0 --wires executor --fault ${BANK_FAULT:-lost-debit}
    healthcheck:
      <<: *health
      test: [CMD, soapstone, health, "http://127.0.0.1:8101/healthz"]
    depends_on:
      service-key: {condition: service_completed_successfully}

  client: &client
    <<: *container
    profiles: [client]
    working_dir: /usr/share/soapstone/bank
    entrypoint: soapstone run --env compose --server http://gateway:8700
    environment: {SOAPSTONE_KEY_FILE: /tenant/example.key}
    volumes: ["client:/data", "tenant:/tenant:ro"]
    depends_on:
      gateway: {condition: service_healthy}
      bank: {condition: service_healthy}

  nats-1:
    <<: *nats
    command: >-
      --name nats-1 --jetstream --store_dir /data --cluster_name soapstone
      --cluster nats://0.0.0.0:6222 --routes nats://nats-2:6222,nats://nats-3:6222
    volumes: ["nats-1:/data"]

  nats-2:
    <<: *nats
    command: >-
      --name nats-2 --jetstream --store_dir /data --cluster_name soapstone
      --cluster nats://0.0.0.0:6222 --routes nats://nats-1:6222,nats://nats-3:6222
    volumes: ["nats-2:/data"]

  nats-3:
    <<: *nats
    command: >-
      --name nats-3 --jetstream --store_dir /data --cluster_name soapstone
      --cluster nats://0.0.0.0:6222 --routes nats://nats-1:6222,nats://nats-2:6222
    volumes: ["nats-3:/data"]

  gateway-1:
    <<: *front
    command: serve gateway
    ports: ["127.0.0.1:${SOAPSTONE_PORT_1:-8711}:8700"]
    volumes: ["gateway-1:/data", "keys:/keys:ro"]

  gateway-2:
    <<: *front
    command: serve gateway
    ports: ["127.0.0.1:${SOAPSTONE_PORT_2:-8712}:8700"]
    volumes: ["gateway-2:/data", "keys:/keys:ro"]

  runner-1:
    <<: *replica
    command: serve runner --url http://runner-1:8700
    volumes: ["runner-1:/data", "keys:/keys:ro"]

  runner-2:
    <<: *replica
    command: serve runner --url http://runner-2:8700
    volumes: ["runner-2:/data", "keys:/keys:ro"]

  scheduler-1:
    <<: *replica
    command: serve scheduler --url http://scheduler-1:8700
    volumes: ["scheduler-1:/data", "keys:/keys:ro"]

  scheduler-2:
    <<: *replica
    command: serve scheduler --url http://scheduler-2:8700
    volumes: ["scheduler-2:/data", "keys:/keys:ro"]

  executor-1:
    <<: *replica
    command: serve executor --url http://executor-1:8700
    volumes: ["executor-1:/data", "keys:/keys:ro"]
    networks: {cluster: {aliases: [executor]}}

  executor-2:
    <<: *replica
    command: serve executor --url http://executor-2:8700
    volumes: ["executor-2:/data", "keys:/keys:ro"]

  reporter-1:
    <<: *replica
    command: serve reporter --url http://reporter-1:8700
    volumes: ["reporter-1:/data", "keys:/keys:ro"]

  reporter-2:
    <<: *replica
    command: serve reporter --url http://reporter-2:8700
    volumes: ["reporter-2:/data", "keys:/keys:ro"]

  cluster-bank:
    <<: *bank
    profiles: [cluster]
    networks: {cluster: {aliases: [bank]}}

  cluster-client:
    <<: *client
    profiles: [cluster-client]
    networks: [cluster]
    entrypoint: soapstone run --env compose --server http://gateway-1:8700
    depends_on:
      gateway-1: {condition: service_healthy}
      cluster-bank: {condition: service_healthy}

networks:
  cluster:

volumes:
  keys:
  tenant:
  gateway:
  runner:
  scheduler:
  executor:
  reporter:
  hub:
  client:
  nats-1:
  nats-2:
  nats-3:
  gateway-1:
  gateway-2:
  runner-1:
  runner-2:
  scheduler-1:
  scheduler-2:
  executor-1:
  executor-2:
  reporter-1:
  reporter-2:
