#!/usr/bin/env bash
# Usage: copy.sh MINIO-DATA FOLDER [PORT]
# Copies the bucket `trtfarm` into a new folder store. MinIO keeps objects in a format of its own,
# so this starts one on loopback to read them. The folder appears only once it is complete.
set -euo pipefail

data=$1 folder=$2 address=127.0.0.1:${3:-9000}

die() {
    echo "error: $*" >&2
    exit 2
}

[ -e "$data/trtfarm/farm.json" ] ||
    die "$data holds no farm. If you started the farm with --project-name, give the same name here."
[ ! -e "$folder" ] ||
    die "$folder is there already, so nothing was copied. To copy again, move it away first."

scratch=$(mktemp -d)
# MinIO takes any root password for data that it has, so the old one is not needed.
password=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
export MC_CONFIG_DIR=$scratch/mc MC_HOST_old=http://trtfarm:$password@$address
MINIO_ROOT_USER=trtfarm MINIO_ROOT_PASSWORD=$password MINIO_UPDATE=off MINIO_BROWSER=off \
    minio server --quiet --address "$address" --certs-dir "$scratch/certs" "$data" >&2 &
server=$!
trap 'kill $server 2>/dev/null || true; wait; rm -rf "$scratch"' EXIT

until mc stat old/trtfarm/farm.json &>/dev/null; do
    kill -0 $server 2>/dev/null && [ $SECONDS -lt 120 ] ||
        die "MinIO did not start. Its own message is above."
    sleep 0.5
done

partial=$folder.partial
rm -rf "$partial"
mkdir "$partial"
mc mirror --quiet old/trtfarm "$partial" >/dev/null ||
    die "the copy failed. Check that the disk has room for a second store, and run this again."
stored=$(mc ls --recursive old/trtfarm | wc -l)
copied=$(find "$partial" -type f | wc -l)
[ "$copied" = "$stored" ] ||
    die "$copied of $stored objects were copied. Stop the farm's containers, and run this again."

# The coordinator does not run as root.
chown -R --reference "$(dirname "$folder")" "$partial"
sync --file-system "$partial"
mv "$partial" "$folder"
echo "Copied $copied objects into $folder."
