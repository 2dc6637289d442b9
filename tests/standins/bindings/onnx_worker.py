"""Does the doubles' work with ONNX Runtime, for which their own interpreters may be too old.

It reads pickled pairs of a function's name and its arguments, and writes pairs of an error and an
answer. A model is passed as its bytes.
"""

import functools
import importlib.util
import pickle
import runpy
import sys
from pathlib import Path

import numpy as np
import onnxruntime

# Importing `onnx` takes over a second, in every build and every run. Its messages alone are enough.
MESSAGES = Path(importlib.util.find_spec("onnx").origin).with_name("onnx_ml_pb2.py")
parse = runpy.run_path(str(MESSAGES))["ModelProto"].FromString

# ONNX's number for each element type, and NumPy's code.
ELEMENTS = {1: "f4", 2: "u1", 3: "i1", 6: "i4", 7: "i8", 9: "?", 10: "f2", 11: "f8"}
DATA_DEPENDENT = ("NonZero", "NonMaxSuppression")
TENSORRT_NAMES = {"float32": "FLOAT", "float16": "HALF"}
NUMPY_NAMES = {theirs: own for own, theirs in TENSORRT_NAMES.items()}


def own_type(value):
    return np.dtype(ELEMENTS[value.type.tensor_type.elem_type])


def type_in_plan(value, has_int64):
    narrowed = {"float64": "float32", "int64": "int64" if has_int64 else "int32"}
    return np.dtype(narrowed.get(own_type(value).name, own_type(value)))


def shape_of(value):
    axes = value.type.tensor_type.shape.dim
    return [axis.dim_value if axis.HasField("dim_value") else -1 for axis in axes]


def inputs_of(graph):
    weights = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in weights]


def depends_on_data(graph):
    return any(node.op_type in DATA_DEPENDENT for node in graph.node)


@functools.lru_cache(maxsize=None)
def session(model):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 3
    # ONNX Runtime's own INT8 kernels saturate on a CPU without VNNI, and a GPU's do not.
    settings.add_session_config_entry("session.disable_quant_qdq", "1")
    return onnxruntime.InferenceSession(model, settings, providers=["CPUExecutionProvider"])


def load(path):
    """The model with its external weights inside it."""
    model = parse(Path(path).read_bytes())
    for tensor in model.graph.initializer:
        place = {entry.key: entry.value for entry in tensor.external_data}
        if place:
            with open(Path(path).parent / place["location"], "rb") as file:
                file.seek(int(place.get("offset", 0)))
                tensor.raw_data = file.read(int(place.get("length", -1)))
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
    return model.SerializeToString()


def describe(model, has_int64):
    graph = parse(model).graph

    def tensor(value):
        name = type_in_plan(value, has_int64).name
        dtype = TENSORRT_NAMES.get(name, name.upper())
        return {"name": value.name, "dtype": dtype, "shape": shape_of(value)}

    def node(found):
        return {
            "name": found.name,
            "operator": found.op_type,
            "inputs": list(found.input),
            "outputs": list(found.output),
            "text": str(found),
            "is_known": found.domain in ("", "ai.onnx"),
        }

    return {
        "inputs": [tensor(value) for value in inputs_of(graph)],
        "outputs": [tensor(value) for value in graph.output],
        "nodes": [node(found) for found in graph.node],
        "weights_size": sum(len(each.raw_data) for each in graph.initializer),
        "depends_on_data": depends_on_data(graph),
    }


def output_shapes(model, input_shapes):
    parsed = parse(model)
    inputs = inputs_of(parsed.graph)
    is_fixed = all(-1 not in shape for shape in input_shapes.values())
    if is_fixed and not depends_on_data(parsed.graph):
        zeros = {each.name: np.zeros(input_shapes[each.name], own_type(each)) for each in inputs}
        arrays = session(model).run(None, zeros)
        return {each.name: list(array.shape) for each, array in zip(parsed.graph.output, arrays)}
    for value in inputs:
        for axis, size in zip(value.type.tensor_type.shape.dim, input_shapes[value.name]):
            if size >= 0:
                axis.dim_value = size
    return {
        output.name: [size if isinstance(size, int) else -1 for size in output.shape]
        for output in session(parsed.SerializeToString()).get_outputs()
    }


def run(model, types, inputs):
    """`types` has TensorRT's name for the type of each input and output in the plan."""
    graph = parse(model).graph
    dtypes = {name: NUMPY_NAMES.get(dtype, dtype.lower()) for name, dtype in types.items()}
    feed = {}
    for value in inputs_of(graph):
        shape, data = inputs[value.name]
        array = np.frombuffer(data, dtypes[value.name]).reshape(shape)
        feed[value.name] = array.astype(own_type(value))
    return {
        value.name: (list(array.shape), array.astype(dtypes[value.name]).tobytes())
        for value, array in zip(graph.output, session(model).run(None, feed))
    }


def weights(model):
    """The bytes of the initializers that TensorRT could refit: here, those of convolutions."""
    graph = parse(model).graph
    convolved = {name for node in graph.node if node.op_type == "Conv" for name in node.input}
    return {
        tensor.name: tensor.raw_data for tensor in graph.initializer if tensor.name in convolved
    }


def with_weights(model, given):
    parsed = parse(model)
    for tensor in parsed.graph.initializer:
        tensor.raw_data = given.get(tensor.name, tensor.raw_data)
    return parsed.SerializeToString()


def main():
    known = load, describe, output_shapes, run, weights, with_weights
    functions = {each.__name__: each for each in known}
    while sys.stdin.buffer.peek():
        name, arguments = pickle.load(sys.stdin.buffer)
        try:
            reply = None, functions[name](*arguments)
        except Exception as error:
            reply = f"{type(error).__name__}: {error}", None
        # Python 3.6 reads no later protocol.
        pickle.dump(reply, sys.stdout.buffer, protocol=4)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
