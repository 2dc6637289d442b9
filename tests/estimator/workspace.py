"""Finds the least workspace limit with which TensorRT-RTX builds a few of the models, by bisection,
and prints it beside the estimate's bounds.

usage: workspace.py TRTFARM CACHE
"""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path

from measure import Network
from report import head, row
from zoo import entries

MODELS = ("cost_volume", "detector", "resnet18", "squeezenet1_1", "all-MiniLM-L6-v2")
BATCH = 10
MIB = 2**20


def least_mib(network: Network) -> int:
    fails, builds = 0, 2048
    while builds - fails > 1:
        middle = (fails + builds) // 2
        if network.builds(1, BATCH, middle * MIB):
            builds = middle
        else:
            fails = middle
    return builds


def main(trtfarm: str, cache: Path) -> None:
    head(f"Model, batch 1..{BATCH}", "Least workspace, MiB", "Estimate")
    for entry in (entry for entry in entries("tuning") if entry.label in MODELS):
        found = cache / "measured" / f"{entry.label}.workspace.json"
        if not found.exists():
            found.write_text(str(least_mib(Network(entry.built(cache), entry.item))))
        shapes = json.loads(entry.measured(cache, 1, BATCH).read_text())["shapes"]
        command = [trtfarm, "estimate", str(entry.given(cache)), "--json"]
        command += [f"--shape={name}={'x'.join(map(str, it))}" for name, it in shapes.items()]
        bounds = json.loads(subprocess.check_output(command))["workspace"]
        row(entry.label, found.read_text(), f"{bounds['low'] // MIB} to {bounds['high'] // MIB}")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
