"""Writes the models whose shapes or metadata matter to a consumer, into the current folder."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def save(name, nodes, inputs, outputs, weights=None, metadata=None):
    def values(shapes):
        return [helper.make_tensor_value_info(it, TensorProto.FLOAT, shapes[it]) for it in shapes]

    nodes = [helper.make_node(kind, ins, [out], **more) for kind, ins, out, more in nodes]
    weights = [numpy_helper.from_array(array, key) for key, array in (weights or {}).items()]
    graph = helper.make_graph(nodes, name, values(inputs), values(outputs), weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, metadata or {})
    # The folder may have a link of that name, to a model that all the tests share.
    Path(f"{name}.onnx").unlink(missing_ok=True)
    onnx.save(model, f"{name}.onnx")


def detector(name, metadata):
    """Has YOLO's input and output, and finds one box of the second class in any image."""
    nodes = [
        ("GlobalAveragePool", ["images"], "mean", {}),
        ("Conv", ["mean", "zeros", "box"], "found", {}),
        ("Reshape", ["found", "shape"], "output0", {}),
    ]
    boxes = np.zeros((6, 8), np.float32)
    boxes[:, 0] = [32, 32, 16, 16, 0, 0.9]
    weights = {
        "zeros": np.zeros((48, 3, 1, 1), np.float32),
        "box": boxes.flatten(),
        "shape": np.array([0, 6, 8]),
    }
    inputs = {"images": ("batch", 3, "height", "width")}
    save(name, nodes, inputs, {"output0": ("batch", 6, 8)}, weights, metadata)


relu = [("Relu", ["x"], "y", {})]
save("tokens", relu, {"x": ("batch", "length")}, {"y": ("batch", "length")})
save("nameless", relu, {"x": (None, 4)}, {"y": (None, 4)})
save("scalar", [("Add", ["x", "s"], "y", {})], {"x": ("batch", 4), "s": ()}, {"y": ("batch", 4)})
save(
    "score",
    [("ReduceMax", ["x"], "y", {"axes": [1], "keepdims": 0})],
    {"x": ("batch", 4)},
    {"y": ("batch",)},
)
# These three call each output's first axis `batch`, as a careless export does.
save(
    "flattened",
    [("Reshape", ["x", "shape"], "y", {})],
    {"x": ("batch", 100, 4)},
    {"y": ("batch", 4)},
    {"shape": np.array([-1, 4])},
)
save("transposed", [("Transpose", ["x"], "y", {})], {"x": ("batch", "n")}, {"y": ("batch", "m")})
save(
    "pairs",
    [("Transpose", ["x"], "t", {}), ("MatMul", ["x", "t"], "y", {})],
    {"x": ("batch", 4)},
    {"y": ("batch", "other")},
)
save(
    "attention",
    [("Transpose", ["k"], "t", {}), ("MatMul", ["q", "t"], "y", {})],
    {"q": ("queries", 16), "k": ("keys", 16)},
    {"y": ("queries", "keys")},
)
# Its rows go in twos where they are short, so it fails on an odd batch of those.
save(
    "twos",
    [("Reshape", ["x", "joined"], "t", {}), ("Reshape", ["t", "apart"], "y", {})],
    {"x": ("batch", "n")},
    {"y": ("batch", 3)},
    {"joined": np.array([-1, 6]), "apart": np.array([-1, 3])},
)
detector("foreign", {})
detector(
    "detector",
    {
        "task": "detect",
        "stride": "32",
        "batch": "1",
        "imgsz": "[640, 640]",
        "names": repr({0: "person", 1: 'it\'s "a" café'}),
        "args": "{'nms': False, 'dynamic': True}",
    },
)
