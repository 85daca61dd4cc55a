# A whole cluster and its store on one machine. See docs/deployment.md.
name: mmt-ray

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?choose an access key for S3}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?choose a secret key for S3}

x-node: &node
  build:
    context: ..
    dockerfile: cluster/Dockerfile
  init: true
  restart: unless-stopped
  shm_size: 8gb # Ray's object store
  ulimits:
    nofile: 65536
  environment:
    <<: *s3-keys
    AWS_EC2_METADATA_DISABLED: "true"
    PGPASSWORD: ${PGPASSWORD:?choose a password for PostgreSQL}
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?choose a token for Ray}
    RAY_USAGE_STATS_ENABLED: "0"

services:
  head:
    <<: *node
    # 0.0.0.0 is the container's own network. Only `ports` decides what the host shows.
    command: ray start --head --block --disable-usage-stats --num-cpus=0 --num-gpus=0 --dashboard-host=0.0.0.0
    ports: ["127.0.0.1:8265:8265"]
    healthcheck:
      test: [CMD, ray, health-check, --address, "head:6379"]
      interval: 15s
      start_period: 60s
    depends_on:
      postgres: {condition: service_healthy}
      s3: {condition: service_healthy}

  worker:
    <<: *node
    command: ray start --address=head:6379 --block --disable-usage-stats
    depends_on:
      head: {condition: service_healthy}
    deploy: # remove this block on a machine without an NVIDIA card
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: mmt
      POSTGRES_DB: mmt
      POSTGRES_PASSWORD: ${PGPASSWORD:?choose a password for PostgreSQL}
    ports: ["127.0.0.1:5432:5432"]
    networks:
      default: {aliases: [mmt-postgres]}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, mmt]
      interval: 5s
      start_period: 60s

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 gateway asks for keys, so the master, volume server and filer keep to the container's loopback.
    command:
      - server
      - -ip=127.0.0.1
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
      - -master.telemetry=false
    environment: *s3-keys
    ports: ["127.0.0.1:8333:8333"]
    networks:
      default: {aliases: [mmt-s3]}
    volumes: ["s3:/data"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      start_period: 60s

volumes:
  postgres:
  s3:
