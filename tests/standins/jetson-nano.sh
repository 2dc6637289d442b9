#!/usr/bin/env bash
# Usage: jetson-nano.sh FOLDER 2|4
# Writes the files by which a Jetson Nano with that many GiB is known, as JetPack 4.6.1 leaves them:
# full power, the watchdog on, and zram for swap.
set -euo pipefail
root=$1

case $2 in
2) total=2027400 free=1420000 model='Nano 2GB' board=p3542-0000+p3448-0003 ;;
4) total=4059260 free=3150000 model=Nano board=p3449-0000-b00+p3448-0000-b00 ;;
*) echo "error: a Nano has 2 or 4 GiB" >&2 && exit 1 ;;
esac

put() {
    mkdir -p "$(dirname "$root/$1")"
    cat >"$root/$1"
}

printf 'NVIDIA Jetson %s Developer Kit\0' "$model" | put proc/device-tree/model
printf 'nvidia,%s\0' "$board" jetson-nano tegra210 | put proc/device-tree/compatible
printf '%s: %8d kB\n' MemTotal $total MemFree 210000 MemAvailable $free SwapTotal $((total / 2)) \
    SwapFree $((total / 2)) NvMapMemFree 0 NvMapMemUsed 48000 | put proc/meminfo
printf 'Filename Type Size Used Priority\n/dev/zram0 partition %d 0 5\n' $((total / 2)) | put proc/swaps
echo '# R32 (release), REVISION: 7.1, GCID: 29818004, BOARD: t210ref, EABI: aarch64' | put etc/nv_tegra_release
printf '< POWER_MODEL ID=%s >\n' '0 NAME=MAXN' '1 NAME=5W' | put etc/nvpmodel.conf
echo 'pmode:0000 fmode:quiet' | put var/lib/nvpmodel/status
echo Y | put sys/kernel/debug/gpu.0/timeouts_enabled
