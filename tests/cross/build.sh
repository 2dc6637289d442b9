# shellcheck shell=bash
# Installs the cross toolchains, and builds trtfarm for a Jetson Nano and for Windows. All but the
# system's packages goes into $cross. `once` and `venv` are those of tests/setup/install.sh.

readonly RUST=1.95.0 GLIBC=2.27 ARM=aarch64-unknown-linux-gnu WINDOWS=x86_64-pc-windows-gnu

system_packages() {
    local missing=() package apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    command -v dpkg-query >/dev/null || die "qemu, Wine and MinGW are installed with apt: use Debian or Ubuntu"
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

# A Rust with the standard library's source, from which each target's library is built.
rust() {
    local manager library=$1/lib/rustlib/$WINDOWS/lib part
    manager=$(command -v micromamba || command -v mamba || command -v conda) ||
        die "Rust's source comes from conda-forge: install micromamba"
    "$manager" create --quiet --yes --prefix "$1" --override-channels --channel conda-forge --no-deps \
        "rust=$2" "rust-std-x86_64-unknown-linux-gnu=$2" "rust-src=$2" >/dev/null
    # Cargo does not build these two, which every MinGW program links.
    mkdir -p "$library"
    for part in rsbegin rsend; do
        RUSTC_BOOTSTRAP=1 "$1/bin/rustc" --target $WINDOWS --emit=obj -o "$library/$part.o" \
            "$1/lib/rustlib/src/rust/library/rtstartup/$part.rs"
    done
}

install_cross_tools() {
    local tools=$cross
    mkdir -p "$cross"
    system_packages qemu-user libc6-arm64-cross gcc-mingw-w64-x86-64-win32 wine wine64 binutils
    once rust rust $RUST
    once zig venv ziglang==0.17.1 cargo-zigbuild==0.24.1
}

with_cross_tools() {
    PATH=$cross/rust/bin:$cross/zig/bin:$PATH RUSTC_BOOTSTRAP=1 CARGO_TARGET_DIR=$cross/build \
        CARGO_PROFILE_DEV_DEBUG=false "$@"
}

# Leaves in $cross/nano a `trtfarm` that runs under qemu, and a stand-in `python`.
build_for_nano() {
    local folder=$cross/nano program=$cross/build/$ARM/debug/trtfarm highest
    with_cross_tools cargo zigbuild --locked -Zbuild-std --package trtfarm --target $ARM.$GLIBC
    highest=$(readelf --version-info "$program" | sed -nE 's/.*Name: GLIBC_([0-9.]+).*/\1/p' | sort -V | tail -n 1)
    [ -n "$highest" ] && printf '%s\n' "$highest" $GLIBC | sort -VC ||
        die "the aarch64 build needs glibc ${highest:-of no known version}, and a Nano has $GLIBC"
    echo "the aarch64 build needs glibc $highest" >&2

    mkdir -p "$folder"
    cc -Wall -Werror -o "$folder/python" tests/cross/python.c
    with_cross_tools python3 -m ziglang cc -target aarch64-linux-gnu.$GLIBC -shared -fPIC -Wall -Werror \
        -o "$folder/own-path.so" tests/cross/own-path.c
    printf '#!/usr/bin/env bash\nexec qemu-aarch64 -L /usr/aarch64-linux-gnu -E %q -E %q %q "$@"\n' \
        "LD_PRELOAD=$folder/own-path.so" "OWN_PATH=$folder/trtfarm" "$program" >"$folder/trtfarm"
    chmod +x "$folder/trtfarm"
}

# Leaves in $cross/windows a `trtfarm` that runs under Wine, and a stand-in `python.exe`.
build_for_windows() {
    local folder=$cross/windows mingw=(x86_64-w64-mingw32-gcc -Wall -Werror)
    local wine=(env "WINEPREFIX=$folder/prefix" WINEDEBUG=-all "WINEDLLOVERRIDES=mscoree,mshtml=" wine)
    local nvsmi="$folder/prefix/drive_c/Program Files/NVIDIA Corporation/NVSMI"
    with_cross_tools cargo build --locked -Zbuild-std --package trtfarm --target $WINDOWS

    mkdir -p "$folder"
    [ -f "$folder/prefix/system.reg" ] || "${wine[@]}" wineboot --init
    mkdir -p "$nvsmi"
    cp "$cross/build/$WINDOWS/debug/trtfarm.exe" "$folder"
    "${mingw[@]}" -o "$folder/python.exe" tests/cross/python.c
    "${mingw[@]}" -shared -o "$nvsmi/nvml.dll" tests/standins/nvml.c
    "${mingw[@]}" -shared -o "$folder/bcryptprimitives.dll" tests/cross/bcryptprimitives.c -ladvapi32
    printf '#!/usr/bin/env bash\nexec %s"$@"\n' "$(printf '%q ' "${wine[@]}" "$folder/trtfarm.exe")" >"$folder/trtfarm"
    chmod +x "$folder/trtfarm"
}
