# Each service in a container of its own, and the example bank. See docs/deploying.md.
#
#   docker compose up --detach
#   docker compose run --rm client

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
  SOAPSTONE_RUNNER: http://runner:8700
  SOAPSTONE_SCHEDULER: http://scheduler:8700
  SOAPSTONE_EXECUTOR: http://executor:8700
  SOAPSTONE_REPORTER: http://reporter:8700
  SOAPSTONE_ALLOW: ${SOAPSTONE_ALLOW:-bank:8101-8103}
  SOAPSTONE_ALLOW_LISTEN: ${SOAPSTONE_ALLOW_LISTEN:-0.0.0.0:9100-9199}
  OTEL_EXPORTER_OTLP_ENDPOINT:

x-health: &health
  test: [CMD, soapstone, health]
  interval: 5s
  timeout: 5s

x-service: &service
  <<: *container
  environment: *environment
  healthcheck: *health
  restart: unless-stopped
  depends_on:
    tenant-key: {condition: service_completed_successfully}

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

  bank:
    <<: *container
    command: demo --serve --listen 0.0.0.0 --wires executor --fault ${BANK_FAULT:-lost-debit}
    healthcheck:
      <<: *health
      test: [CMD, soapstone, health, "http://127.0.0.1:8101/healthz"]
    depends_on:
      service-key: {condition: service_completed_successfully}

  client:
    <<: *container
    profiles: [client]
    working_dir: /usr/share/soapstone/bank
    entrypoint: soapstone run --env compose --server http://gateway:8700
    environment: {SOAPSTONE_KEY_FILE: /tenant/example.key}
    volumes: ["client:/data", "tenant:/tenant:ro"]
    depends_on:
      gateway: {condition: service_healthy}
      bank: {condition: service_healthy}

volumes:
  keys:
  tenant:
  gateway:
  runner:
  scheduler:
  executor:
  reporter:
  client:
