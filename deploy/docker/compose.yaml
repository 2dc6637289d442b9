# A farm on one host: a coordinator, which runs a NATS of its own and stores in a folder.
#   docker compose up --build --detach --wait
#   docker compose exec coordinator cat /var/lib/trtfarm/admin.token
# Back up the volume `home`, which has the store and the signing key.
name: trtfarm

services:
  coordinator:
    build: { context: ../.., dockerfile: deploy/docker/Dockerfile }
    image: trtfarm
    # A farm that has a key but no folder has its plans elsewhere, and must not come up empty.
    entrypoint:
      - sh
      - -ec
      - |
        case $$TRTFARM_STORE in /*)
          if [ -e "$$TRTFARM_HOME/signing.key" ] && [ ! -d "$$TRTFARM_STORE" ]; then
            echo "error: this farm has run before, but $$TRTFARM_STORE is missing." >&2
            echo "If its plans are in MinIO's volume, follow the steps in from-minio/compose.yaml." >&2
            exit 2
          fi
          mkdir -p "$$TRTFARM_STORE"
        esac
        exec trtfarm "$$@"
      - sh
    # Only this host reaches it. Put a TLS proxy before it, or give it --tls-cert and --tls-key.
    command: [serve, --allow-plain-http]
    ports: ["127.0.0.1:7878:7878"]
    environment:
      TRTFARM_STORE: /var/lib/trtfarm/objects
    volumes: ["home:/var/lib/trtfarm"]
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:7878/readyz"]
      interval: 10s
    cap_drop: [ALL]
    restart: unless-stopped

volumes:
  home:
