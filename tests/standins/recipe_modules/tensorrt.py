"""Stands in for TensorRT 8.0's bindings, as far as loading a plan of recipe_tensorrtx."""

import ctypes
import math
from types import SimpleNamespace

import gpu_memory

__version__ = "8.0.1.6"
volume = math.prod


class Logger:
    WARNING = 2

    def __init__(self, _severity):
        pass


def init_libnvinfer_plugins(_logger, _namespace):
    return True


class Engine:
    has_implicit_batch_dimension = True
    num_bindings = 1

    def __init__(self, facts):
        self.max_batch_size = int(facts["batch"])
        self.shape = (3, int(facts["height"]), int(facts["width"]))

    def get_binding_shape(self, _index):
        return self.shape

    def get_binding_dtype(self, _index):
        return SimpleNamespace(itemsize=4)

    def create_execution_context(self):
        gpu_memory.hold(890)
        return self

    def execute(self, batch, buffers):
        return batch == self.max_batch_size and len(buffers) == self.num_bindings


class Runtime:
    def __init__(self, _logger):
        pass

    def deserialize_cuda_engine(self, plan):
        if not plan.endswith(b" whole") or not hasattr(ctypes.CDLL(None), "standin_yolo_layer"):
            print("[TensorRT] ERROR: Serialization assertion failed")
            return None
        return Engine(dict(word.split("=") for word in plan.decode().split() if "=" in word))
