# shellcheck shell=bash
# Ways to install things. `once` puts them under $tools.

die() {
    echo "error: $*" >&2
    exit 1
}

# once NAME COMMAND...: runs COMMAND with the folder for NAME, unless that same command has
# completed before.
once() {
    local folder=$tools/$1
    shift
    [ "$(cat "$folder.done" 2>/dev/null)" = "$*" ] && return
    echo "installing ${folder##*/}" >&2
    rm -rf "$folder"
    "$1" "$folder" "${@:2}"
    echo "$*" >"$folder.done"
}

venv() {
    python3 -m venv "$1"
    "$1/bin/pip" install --quiet "${@:2}"
}

system_packages() {
    local missing=() package apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    command -v dpkg-query >/dev/null || die "install these, or use Debian or Ubuntu: $*"
    for package in "$@"; do
        [ "$(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
            missing+=("$package")
    done
    [ ${#missing[@]} = 0 ] && return
    echo "installing ${missing[*]}" >&2
    [ "$(id -u)" = 0 ] || apt=(sudo "${apt[@]}")
    "${apt[@]}" update
    "${apt[@]}" install --no-install-recommends "${missing[@]}" >/dev/null
}
