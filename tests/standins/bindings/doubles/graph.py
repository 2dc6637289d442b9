"""An ONNX model, for which a child process does whatever needs ONNX or ONNX Runtime."""

import functools
import operator
import os
import pickle
import subprocess
from pathlib import Path

from .host import MAJOR, SETTINGS, Refused

# TensorRT's name for each element type, and its width in bytes.
WIDTHS = {"FLOAT": 4, "HALF": 2, "INT64": 8, "INT32": 4, "INT8": 1, "UINT8": 1, "BOOL": 1}


def byte_size(shape, dtype):
    return functools.reduce(operator.mul, shape, WIDTHS[dtype])


@functools.lru_cache(maxsize=None)
def worker():
    command = [SETTINGS["python"], "-I", str(Path(__file__).parent.with_name("onnx_worker.py"))]
    environment = dict(os.environ, ORT_DISABLE_TELEMETRY="1")
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)


def ask(function, *arguments):
    pickle.dump((function, arguments), worker().stdin)
    worker().stdin.flush()
    error, answer = pickle.load(worker().stdout)
    if error:
        raise Refused(error)
    return answer


class Graph:
    """Its inputs and outputs are dictionaries of `name`, `dtype` and `shape`."""

    def __init__(self, model):
        self.model = model
        found = ask("describe", model, MAJOR >= 9)
        self.inputs, self.outputs = found["inputs"], found["outputs"]
        self.nodes, self.weights_size = found["nodes"], found["weights_size"]
        self.depends_on_data = found["depends_on_data"]

    @classmethod
    def from_file(cls, path):
        return cls(ask("load", path))

    def layer_names(self):
        return [node["name"] or node["operator"] for node in self.nodes]

    def output_shapes(self, input_shapes):
        """An axis is -1 where it follows an open axis of an input, or the data."""
        return ask("output_shapes", self.model, input_shapes)

    def run(self, inputs):
        """Takes and gives each tensor's shape and bytes, by name."""
        types = {tensor["name"]: tensor["dtype"] for tensor in self.inputs + self.outputs}
        return ask("run", self.model, types, inputs)
