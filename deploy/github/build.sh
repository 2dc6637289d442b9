#!/usr/bin/env bash
# Runs `trtfarm build` with the action's inputs.
set -euo pipefail

arguments=("--project=$INPUT_PROJECT")
tag=("--tag=$INPUT_TAG")
[ "$(tr '[:upper:]' '[:lower:]' <<<"$INPUT_LOCKED")" != true ] || arguments+=(--locked)
[ -z "$INPUT_OUT" ] || arguments+=("--out=$INPUT_OUT")
[ -z "$INPUT_JUNIT" ] || arguments+=("--junit=$INPUT_JUNIT")
[ -z "$INPUT_MESSAGE" ] || arguments+=("-m=$INPUT_MESSAGE")
while read -r line; do
    [ -z "$line" ] || arguments+=("$line")
    [ "$line" != --no-tag ] || tag=()
done <<<"${INPUT_ARGUMENTS//$'\r'/}"
exec trtfarm build "${tag[@]}" "${arguments[@]}"
