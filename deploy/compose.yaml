# One machine: Ray, MinIO, the exporter, Prometheus and Grafana. Every port is on loopback.
#   deploy/make-secrets && docker compose -f deploy/compose.yaml up --build --detach
name: archive-restore

x-node: &node
  image: archive-restore
  pull_policy: never
  restart: unless-stopped
  init: true
  shm_size: 2gb
  secrets: [ray_token, aws_credentials]
  environment:
    RAY_AUTH_TOKEN_PATH: /run/secrets/ray_token
    AWS_SHARED_CREDENTIALS_FILE: /run/secrets/aws_credentials
    AWS_ENDPOINT_URL: http://minio:9000
    AWS_EC2_METADATA_DISABLED: "true"

services:
  ray-head:
    <<: *node
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: ray start --head --block --port=6379 --num-cpus=0 --dashboard-host=0.0.0.0 --metrics-export-port=8080
    ports: ["127.0.0.1:8265:8265"]

  ray-worker:
    <<: *node
    command: ray start --block --address=ray-head:6379 --metrics-export-port=8080
    depends_on: [ray-head]

  exporter:  # it ends, and is started again, until the first job has made the archive
    <<: *node
    command: archive-restore metrics --archive ${ARCHIVE:-s3://museum/archive} --host 0.0.0.0
    secrets: [aws_credentials]
    depends_on: [ray-head, minio]

  minio:
    image: quay.io/minio/minio:RELEASE.2025-09-07T16-13-09Z
    restart: unless-stopped
    entrypoint: [sh, -c, mkdir -p /data/museum && exec minio server --quiet /data]
    secrets: [minio_user, minio_password]
    environment:
      MINIO_ROOT_USER_FILE: /run/secrets/minio_user
      MINIO_ROOT_PASSWORD_FILE: /run/secrets/minio_password
      MINIO_UPDATE: "off"
      MINIO_CALLHOME_ENABLE: "off"
      MINIO_BROWSER: "off"
    volumes: ["minio:/data"]
    ports: ["127.0.0.1:9000:9000"]

  prometheus:  # it has no login of its own, so only Grafana reaches it
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    secrets:
      - {source: ray_token, target: /etc/secrets/ray_token}
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    secrets: [grafana_password]
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana_password
      GF_USERS_ALLOW_SIGN_UP: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]

secrets:
  ray_token: {file: secrets/ray_token}
  aws_credentials: {file: secrets/aws_credentials}
  minio_user: {file: secrets/minio_user}
  minio_password: {file: secrets/minio_password}
  grafana_password: {file: secrets/grafana_password}

volumes: {minio: {}, prometheus: {}, grafana: {}}
