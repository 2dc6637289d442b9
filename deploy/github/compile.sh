#!/usr/bin/env bash
# Compiles trtfarm from the action's own source, into the folder that the action caches.
set -euo pipefail

echo "::notice title=trtfarm::Compiling trtfarm, which takes minutes. With the inputs archive and sha256 it takes seconds."
# The job may have the token in its own environment, and every crate's build script could read it.
unset TRTFARM_TOKEN TRTFARM_TOKEN_FILE
# In the caller's checkout, its rust-toolchain.toml would choose the compiler.
cd "$GITHUB_ACTION_PATH/../.."
exec cargo install --quiet --locked --root "$RUNNER_TEMP/trtfarm" --path cli
