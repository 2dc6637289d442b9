"""Gives the weightless graphs in tests/models seeded random weights, and saves them as models.

usage: fill_graphs.py FOLDER
"""

import lzma
import math
import sys
from pathlib import Path

import numpy as np
import onnx

GRAPHS = Path(__file__).parent.parent / "models"


def filled(graph: Path) -> onnx.ModelProto:
    """Weights shrink with their fan-in, so that outputs stay finite in a deep network."""
    model = onnx.load_from_string(lzma.decompress(graph.read_bytes()))
    norms = [node for node in model.graph.node if node.op_type == "BatchNormalization"]
    variances = {node.input[4] for node in norms}
    generator = np.random.default_rng(0)
    for weight in model.graph.initializer:
        if weight.data_type == onnx.TensorProto.FLOAT and not (
            weight.raw_data or weight.float_data
        ):
            shape = list(weight.dims)
            values = generator.standard_normal(shape, dtype=np.float32)
            values /= np.float32(math.sqrt(fan_in(shape)))
            weight.raw_data = (abs(values) + 1 if weight.name in variances else values).tobytes()
    return model


def fan_in(shape: "list[int]") -> int:
    if len(shape) > 2:
        return math.prod(shape[1:])
    return shape[0] if len(shape) == 2 else 100


def fill_all(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for graph in sorted(GRAPHS.glob("*.graph.xz")):
        onnx.save(filled(graph), folder / graph.name.replace(".graph.xz", ".onnx"))


if __name__ == "__main__":
    fill_all(Path(sys.argv[1]))
