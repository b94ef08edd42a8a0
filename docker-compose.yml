# PostgreSQL, a Ray cluster and a runner. docs/clusters.md has the commands.
name: sstudy

x-ray-environment: &ray-environment
  RAY_ADDRESS: ray-head:6379
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it in .env to a long random string}
  RAY_USAGE_STATS_ENABLED: "0"

x-password: &password ${SSTUDY_PASSWORD:?set it in .env to a long random string}

x-ray-node: &ray-node
  image: sstudy:local
  build: { context: ., dockerfile: docker/Dockerfile }
  init: true
  shm_size: 2gb
  restart: unless-stopped
  environment: *ray-environment
  healthcheck:
    test: [CMD, ray, health-check]
    interval: 15s
    timeout: 15s
    start_period: 60s

x-worker: &worker
  <<: *ray-node
  command: [worker]
  volumes: ["${STUDY_FOLDER:-./examples}:/study:ro"]
  depends_on:
    ray-head: { condition: service_healthy }

x-runner: &runner
  <<: *ray-node
  entrypoint: [/opt/sstudy/docker/entrypoint, runner]
  restart: "no"
  volumes: ["${STUDY_FOLDER:-./examples}:/study"]

services:
  postgres:
    image: postgres:15
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: sstudy
      POSTGRES_PASSWORD: *password
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["postgres-data:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=sstudy]
      interval: 5s
      start_period: 60s

  ray-head:
    <<: *ray-node
    command: [head]

  worker: *worker

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]

  # Only runners know the store's password.
  runner:
    <<: *runner
    profiles: [runner]
    environment:
      <<: *ray-environment
      SSTUDY_DB: postgresql://sstudy@postgres:5432/sstudy
      PGPASSWORD: *password
    depends_on:
      postgres: { condition: service_healthy }
      ray-head: { condition: service_healthy }

  cockroachdb:
    image: cockroachdb/cockroach:v26.2.2
    profiles: [cockroachdb, cockroachdb-runner]
    restart: unless-stopped
    command: [start-single-node, --certs-dir=certs]
    environment:
      COCKROACH_DATABASE: sstudy
      COCKROACH_USER: sstudy
      COCKROACH_PASSWORD: *password
      COCKROACH_SKIP_ENABLING_DIAGNOSTIC_REPORTING: "true"
      COCKROACH_SKIP_UPDATE_CHECK: "true"
    ports: ["127.0.0.1:26257:26257"]
    volumes: ["cockroachdb-data:/cockroach/cockroach-data"]
    healthcheck:
      test: [CMD, cockroach, sql, --certs-dir=certs, --user=root, --execute=SHOW TABLES FROM sstudy]
      interval: 5s
      start_period: 60s

  cockroachdb-runner:
    <<: *runner
    profiles: [cockroachdb-runner]
    environment:
      <<: *ray-environment
      SSTUDY_DB: cockroachdb://sstudy@cockroachdb:26257/sstudy?sslmode=require
      PGPASSWORD: *password
    depends_on:
      cockroachdb: { condition: service_healthy }
      ray-head: { condition: service_healthy }

volumes:
  postgres-data:
  cockroachdb-data:
