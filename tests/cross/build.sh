# shellcheck shell=bash
# Builds trtfarm for a Jetson Nano and for Windows, with what it takes to run each here.

# Leaves in $cross/nano a `trtfarm` that runs under qemu, and a stand-in `python`.
build_for_nano() {
    local folder=$cross/nano program=$cross/build/$ARM/debug/trtfarm
    with_cross_tools cargo zigbuild --locked -Zbuild-std --package trtfarm --target $ARM.$GLIBC
    check_glibc "$program"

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
    # A service has the machine's variables, and none of its installer's.
    local machine='HKLM\System\CurrentControlSet\Control\Session Manager\Environment'
    "${wine[@]}" reg add "$machine" /v STANDIN_GPUS /d "GeForce RTX 3090,8.6,24576,GPU-aaaa,wddm" /f
    "${wine[@]}" reg add "$machine" /v STANDIN_TENSORRT /d 8.4.1.5 /f
    WINEPREFIX=$folder/prefix wineserver --wait
    mkdir -p "$nvsmi"
    cp "$cross/build/$WINDOWS/debug/trtfarm.exe" "$folder"
    "${mingw[@]}" -o "$folder/python.exe" tests/cross/python.c
    "${mingw[@]}" -shared -o "$nvsmi/nvml.dll" tests/standins/nvml.c
    "${mingw[@]}" -shared -o "$folder/prefix/drive_c/windows/system32/bcryptprimitives.dll" \
        tests/cross/bcryptprimitives.c -ladvapi32
    printf '#!/usr/bin/env bash\nexec %s"$@"\n' "$(printf '%q ' "${wine[@]}" "$folder/trtfarm.exe")" >"$folder/trtfarm"
    chmod +x "$folder/trtfarm"
}
