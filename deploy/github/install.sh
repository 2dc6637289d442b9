#!/usr/bin/env bash
# Puts trtfarm on the job's PATH. If it has to be compiled, this gives the key of its cache instead.
set -euo pipefail

die() {
    echo "::error title=trtfarm::$*"
    exit 2
}

# Brings the path or URL in $1 to the file $2, and checks it against the input sha256.
download() {
    case $1 in
    http://* | https://*) curl --fail --silent --show-error --location --globoff --retry 3 --output "$2" -- "$1" ;;
    *) cp -- "$1" "$2" ;;
    esac || die "trtfarm could not be downloaded or copied. Check the input archive or wheel."
    local actual
    actual=$(sha256sum <"$2" | cut -c 1-64)
    [ "$actual" = "$(tr A-F a-f <<<"$INPUT_SHA256")" ] ||
        die "The file's SHA-256 is $actual, which is not the input sha256. Compare both with SHA256SUMS."
}

install_archive() {
    [ -n "$INPUT_SHA256" ] || die "The input archive needs the input sha256. Copy it from SHA256SUMS."
    download "$INPUT_ARCHIVE" "$scratch/archive"
    case ${INPUT_ARCHIVE%%\?*} in
    *.zip) (cd "$scratch" && unzip -q archive && mv trtfarm-*/trtfarm.exe "$own/bin") ;;
    *) (cd "$scratch" && tar -xzf archive && mv trtfarm-*/trtfarm "$own/bin") ;;
    esac || die "The input archive is not an archive that deploy/release made. Give a wheel as the input wheel."
}

install_wheel() {
    local wheel=$INPUT_WHEEL
    if [ -n "$INPUT_SHA256" ]; then
        # pip reads the platform from the file's name.
        wheel=$scratch/$(basename -- "${INPUT_WHEEL%%[?#]*}")
        download "$INPUT_WHEEL" "$wheel"
    fi
    python3 -m pip install --quiet --disable-pip-version-check --upgrade --no-deps --target "$own" -- "$wheel"
}

# A compiled program depends on its sources, and on the processor and the libc of its runner.
cache_key() {
    {
        uname -sm
        getconf GNU_LIBC_VERSION 2>/dev/null || true
        find Cargo.* agent cli coordinator shared deploy/systemd -type f -exec sha256sum {} + | LC_ALL=C sort
    } | sha256sum | cut -c 1-64
}

own=$RUNNER_TEMP/trtfarm
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$own/bin"
echo "$own/bin" >>"$GITHUB_PATH"

if [ -n "$INPUT_ARCHIVE" ] && [ -n "$INPUT_WHEEL" ]; then
    die "The inputs archive and wheel are both set. Give one of them."
elif [ -n "$INPUT_ARCHIVE" ]; then
    install_archive
elif [ -n "$INPUT_WHEEL" ]; then
    install_wheel
elif [ -n "$INPUT_SHA256" ]; then
    die "The input sha256 is set, but archive and wheel are empty. Give one of them."
elif command -v trtfarm >/dev/null; then
    exit 0
else
    source=$GITHUB_ACTION_PATH/../..
    [ -f "$source/cli/Cargo.toml" ] ||
        die "This copy of the action has no source to compile. Give the inputs archive and sha256."
    key=$(cd "$source" && cache_key)
    echo "cache-key=trtfarm-$key" >>"$GITHUB_OUTPUT"
    exit 0
fi
"$own/bin/trtfarm" --version || die "This trtfarm does not run here. Give the file for $(uname -sm)."
