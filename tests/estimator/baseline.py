"""Adds onnx-tool's figure to each measurement that lacks one: its compressed activation memory.

usage: baseline.py CACHE SET...
"""

from __future__ import annotations

import contextlib
import io
import json
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnx_tool
from zoo import BATCHES, entries


def predict(path: Path, shapes: dict[str, list[int]]) -> int | None:
    """None if onnx-tool cannot handle the model."""
    model = onnx.load(path)
    types = {value.name: value.type.tensor_type.elem_type for value in model.graph.input}
    inputs = {
        name: np.zeros(shape, onnx.helper.tensor_dtype_to_np_dtype(types[name]))
        for name, shape in shapes.items()
    }
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            graph = onnx_tool.Model(model, {"constant_folding": True}).graph
            graph.graph_reorder_nodes()
            graph.shape_infer(inputs)
            return int(graph.compress_memory()[1])
    except Exception as error:
        print(f"onnx-tool fails on {path.stem}: {error!r:.200}", file=sys.stderr)
        return None


def main(cache: Path, sets: list[str]) -> None:
    warnings.simplefilter("ignore")
    for entry in (entry for name in sets for entry in entries(name)):
        for least, batch in BATCHES:
            path = entry.measured(cache, least, batch)
            figures = json.loads(path.read_text())
            if "onnx_tool_bytes" not in figures:
                figures["onnx_tool_bytes"] = predict(entry.built(cache), figures["shapes"])
                path.write_text(json.dumps(figures))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
