# Copies a farm's store from the volume of a MinIO into the folder that ../compose.yaml uses.
# From the folder above:
#   docker compose down --remove-orphans
#   docker compose --file from-minio/compose.yaml run --build --rm copy
#   docker compose up --build --detach --wait
name: trtfarm

services:
  copy:
    build: .
    command: [/minio, /var/lib/trtfarm/objects]
    volumes: ["store:/minio", "home:/var/lib/trtfarm"]
    network_mode: none

volumes:
  home:
  store:
