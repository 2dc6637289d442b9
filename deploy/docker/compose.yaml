# A coordinator, with NATS and S3 storage of its own. Set NATS_PASSWORD and STORE_PASSWORD in .env.
#   docker compose up --detach
#   docker compose exec coordinator cat /var/lib/trtfarm/admin.token
# Back up the volumes `store` and `home`, which has the signing key.
name: trtfarm

services:
  coordinator:
    build: { context: ../.., dockerfile: deploy/docker/Dockerfile }
    image: trtfarm
    # Only this host reaches it. Put a TLS proxy before it, or give it --tls-cert and --tls-key.
    command: [serve, --allow-plain-http]
    ports: ["127.0.0.1:7878:7878"]
    environment:
      TRTFARM_NATS: nats://trtfarm:${NATS_PASSWORD:?}@nats:4222
      TRTFARM_STORE: s3://trtfarm
      AWS_ENDPOINT_URL: http://store:9000
      AWS_REGION: us-east-1
      AWS_ACCESS_KEY_ID: trtfarm
      AWS_SECRET_ACCESS_KEY: ${STORE_PASSWORD:?}
    volumes: ["home:/var/lib/trtfarm"]
    depends_on: [nats, store]
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:7878/readyz"]
      interval: 10s
    cap_drop: [ALL]
    restart: unless-stopped

  nats:
    image: nats:2.10
    command: [--jetstream, --store_dir, /data, --user, trtfarm, --pass, "${NATS_PASSWORD:?}"]
    volumes: ["nats:/data"]
    restart: unless-stopped

  store:
    image: ${STORE_IMAGE:-minio/minio:RELEASE.2025-01-20T14-49-07Z}
    # A folder that is there before the first start becomes a bucket.
    entrypoint: [sh, -c, "mkdir -p /data/trtfarm && exec minio server /data"]
    environment:
      MINIO_ROOT_USER: trtfarm
      MINIO_ROOT_PASSWORD: ${STORE_PASSWORD:?}
      MINIO_UPDATE: "off"
      MINIO_BROWSER: "off"
    volumes: ["store:/data"]
    restart: unless-stopped

volumes:
  home:
  nats:
  store:
