# shellcheck shell=bash
# Puts the real servers, interpreters and models that the tests use into one folder. Only a missing
# Chromium or systemd takes root. A tool that is there already is kept, so one can be placed by hand.

export TRTFARM_TEST_TOOLS=${TRTFARM_TEST_TOOLS:-$PWD/target/test-tools}
tools=$TRTFARM_TEST_TOOLS
setup=$PWD/tests/setup
mkdir -p "$tools/bin"

source "$setup/tools.sh"

# The wheels stay, as the package index of the `toolchain install` tests.
tensorrt() {
    "$tools/python/bin/pip" wheel --quiet --wheel-dir "$tools/wheels" "$2"
    venv "$1" --no-index --find-links "$tools/wheels" "$2"
}

conda_forge() {
    local manager
    manager=$(command -v micromamba || command -v mamba || command -v conda) ||
        die "$2 comes from conda-forge: install micromamba, or put the program in $tools/bin"
    "$manager" create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}" >/dev/null
}

# Unpacks a package of any Debian release, from this system's mirror, with an apt state of its own.
debian() {
    local folder=$1 release=$2 package=$3 mirror
    mirror=$(apt-get --print-uris update 2>/dev/null | sed -nE "s|^'(.*/debian)/dists/.*|\1|p" | sed -n 1p) || true
    [ -n "$mirror" ] || die "$package comes from Debian $release: use Debian, or put the program in $tools/bin"
    local state=$tools/apt-$release
    local apt=(apt-get -qq -o "Dir::Etc::SourceList=$state/sources.list" -o "Dir::Etc::SourceParts=$state/none"
        -o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state/cache" -o "APT::Sandbox::User=$(id -un)"
        -o Acquire::Retries=3)
    mkdir -p "$folder" "$state"/{none,lists/partial,cache/archives/partial}
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $release main" >"$state/sources.list"
    "${apt[@]}" update
    (cd "$folder" && "${apt[@]}" download "$package/$release" && dpkg-deb --extract ./*.deb .)
}

# program NAME PATH INSTALLER ARGUMENTS...: links bin/NAME to PATH in what INSTALLER provides.
program() {
    [ -x "$tools/bin/$1" ] && return
    once "$1" "${@:3}"
    ln -sf "$tools/$1/$2" "$tools/bin/$1"
}

minilm() {
    mkdir -p "$1"
    curl --fail --silent --show-error --location --retry 3 --output "$1/model.onnx" \
        "${HF_ENDPOINT:-https://huggingface.co}/Xenova/all-MiniLM-L6-v2/resolve/main/onnx/model.onnx"
}

# shellcheck disable=SC2046
once python venv $(cat "$setup/requirements.txt")
once rtx-1.4 tensorrt tensorrt-rtx==1.4.0.76
once rtx-1.7 tensorrt tensorrt-rtx==1.7.1.116
once browser venv 'playwright==1.*'
once triton venv 'tritonclient[grpc]==2.*'
once minilm minilm
program nats-server-2.9 usr/sbin/nats-server debian bookworm nats-server
program nats-server-2.10 usr/sbin/nats-server debian trixie nats-server
program nats-server-current usr/sbin/nats-server debian forky nats-server
program nginx usr/sbin/nginx debian bookworm nginx
program minio bin/minio conda_forge minio-server
program mc bin/mc conda_forge minio-client
program docker-compose bin/docker-compose conda_forge docker-compose
program helm bin/helm conda_forge kubernetes-helm
program promtool usr/bin/promtool debian bookworm prometheus
program bwrap bin/bwrap conda_forge bubblewrap
program actionlint bin/actionlint conda_forge actionlint
program python3.6 bin/python3.6 conda_forge 'python=3.6.*=*_cpython'
command -v chromium >/dev/null || system_packages chromium fonts-dejavu-core
command -v systemd-analyze >/dev/null || system_packages systemd

"$tools/python/bin/python" "$setup/make_models.py" "$tools/models"
"$tools/python/bin/python" "$setup/fill_graphs.py" "$tools/models"
tests/standins/build.sh "$tools"
source "$setup/bindings.sh"
source "$setup/torch.sh"
source "$setup/consumers.sh"
