# shellcheck shell=bash
# Installs the cross toolchains. All but the system's packages goes into $cross.
# `once` and `venv` are those of tools.sh.

readonly RUST=1.95.0 GLIBC=2.27 ARM=aarch64-unknown-linux-gnu WINDOWS=x86_64-pc-windows-gnu
# zig links for a glibc that is older than the host's. deploy/docker/Dockerfile uses these too.
readonly ZIG=(ziglang==0.17.1 cargo-zigbuild==0.24.1)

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
    system_packages binutils
    once rust rust $RUST
    once zig venv "${ZIG[@]}" maturin==1.16.0
}

install_mingw() {
    system_packages gcc-mingw-w64-x86-64-win32
}

with_cross_tools() {
    PATH=$cross/rust/bin:$cross/zig/bin:$PATH RUSTC_BOOTSTRAP=1 CARGO_TARGET_DIR=$cross/build \
        CARGO_PROFILE_DEV_DEBUG=false "$@"
}

check_glibc() {
    local highest
    highest=$(readelf --version-info "$1" | sed -nE 's/.*Name: GLIBC_([0-9.]+).*/\1/p' | sort -V | tail -n 1)
    [ -n "$highest" ] && printf '%s\n' "$highest" $GLIBC | sort -VC ||
        die "$1 needs glibc ${highest:-of no known version}, and a Nano has $GLIBC"
    echo "$1 needs glibc $highest" >&2
}
