#!/bin/sh
# Installed as `trtexec`. The file beside it says which version it is, so a host can have several.
. "$0.env"
exec python3 -B "${standins:?}/trtexec.py" "$@"
