#!/usr/bin/env bash
# The one step of action.yml.
set -euo pipefail

# With no URL, trtfarm would build on the runner, and name the wrong cause when it could not.
if [ -z "$TRTFARM_URL" ] || [ -z "$TRTFARM_TOKEN" ]; then
    echo "::error title=trtfarm::The input url or token is empty. A pull request from a fork gets no secrets."
    exit 2
fi

own=$RUNNER_TEMP/trtfarm
if [ -n "$INPUT_WHEEL" ]; then
    python3 -m pip install --quiet --upgrade --no-deps --target "$own" -- "$INPUT_WHEEL"
elif ! command -v trtfarm >/dev/null; then
    cargo install --quiet --locked --root "$own" --path "$GITHUB_ACTION_PATH/../../cli"
fi
export PATH=$own/bin:$PATH
echo "$own/bin" >>"$GITHUB_PATH"

arguments=("--project=$INPUT_PROJECT" "--tag=$INPUT_TAG")
[ "$(tr '[:upper:]' '[:lower:]' <<<"$INPUT_LOCKED")" != true ] || arguments+=(--locked)
[ -z "$INPUT_OUT" ] || arguments+=("--out=$INPUT_OUT")
[ -z "$INPUT_JUNIT" ] || arguments+=("--junit=$INPUT_JUNIT")
while read -r line; do
    [ -z "$line" ] || arguments+=("$line")
done <<<"${INPUT_ARGUMENTS//$'\r'/}"
exec trtfarm build "${arguments[@]}"
