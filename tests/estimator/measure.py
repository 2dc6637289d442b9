"""Builds each model with TensorRT-RTX for SM 8.6, and keeps the memory that it reports.

usage: measure.py CACHE SET...

Each build leaves its figures in CACHE/measured, beside TensorRT's own list of its layers.
"""

from __future__ import annotations

import json
import re
import sys
from pathlib import Path
from typing import Any

import tensorrt_rtx as trt
from zoo import BATCHES, Entry, entries


class Log(trt.ILogger):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []

    def log(self, _severity: Any, message: str) -> None:
        self.lines.append(message)

    def total(self, kind: str) -> int:
        return int(re.findall(rf"Total {kind} Memory: (\d+)", "\n".join(self.lines))[-1])


LOG = Log()


class Network:
    def __init__(self, path: Path, item: tuple[int, ...]) -> None:
        self.item = item
        self.builder = trt.Builder(LOG)
        self.network = self.builder.create_network(0)
        self.parser = trt.OnnxParser(self.network, LOG)
        if not self.parser.parse_from_file(str(path)):
            sys.exit(f"TensorRT cannot parse {path}: {self.parser.get_error(0)}")
        self.inputs = [self.network.get_input(i).name for i in range(self.network.num_inputs)]

    def builds(self, least: int, batch: int, workspace: int | None = None) -> bool:
        config = self.builder.create_builder_config()
        config.num_compute_capabilities = 1
        config.set_compute_capability(trt.ComputeCapability.SM86, 0)
        config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
        if workspace is not None:
            config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, workspace)
        profile = self.builder.create_optimization_profile()
        for name in self.inputs:
            profile.set_shape(name, (least, *self.item), (batch, *self.item), (batch, *self.item))
        config.add_optimization_profile(profile)
        LOG.lines.clear()
        return self.builder.build_serialized_network(self.network, config) is not None


def measure(entry: Entry, cache: Path) -> None:
    network = None
    for least, batch in BATCHES:
        result = entry.measured(cache, least, batch)
        if result.exists():
            continue
        print(f"building {entry.label} at batch {least}..{batch}", file=sys.stderr)
        network = network or Network(entry.built(cache), entry.item)
        if not network.builds(least, batch):
            sys.exit(f"TensorRT cannot build {entry.label}:\n" + "\n".join(LOG.lines[-5:]))
        figures = {
            "shapes": {name: [batch, *entry.item] for name in network.inputs},
            "activation_bytes": LOG.total("Activation"),
            "weight_bytes": LOG.total("Weights"),
        }
        layers = [line for line in LOG.lines if "LayerType" in line]
        result.with_suffix(".layers").write_text("\n".join(layers))
        result.write_text(json.dumps(figures))


def main(cache: Path, sets: list[str]) -> None:
    (cache / "measured").mkdir(exist_ok=True)
    for entry in (entry for name in sets for entry in entries(name)):
        measure(entry, cache)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
