"""Makes the benchmarks' models.

usage: models.py tune FROM TO LAYERS|all    changes the weights of that many matrices
       models.py wide TO GIB                a stack of matrices with that many GiB of weights
"""

import sys

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WIDTH = 4096
random = np.random.default_rng(0)


def tune(source, path, layers):
    model = onnx.load(source)
    floats = [it for it in model.graph.initializer if it.data_type == TensorProto.FLOAT]
    if layers != "all":
        matrices = [it for it in floats if "MatMul" in it.name]
        floats = sorted(matrices, key=lambda it: -np.prod(it.dims))[: int(layers)]
    assert floats
    for tensor in floats:
        old = numpy_helper.to_array(tensor)
        new = old * random.normal(1, 0.05, old.shape).astype(np.float32)
        tensor.CopyFrom(numpy_helper.from_array(new, tensor.name))
    onnx.save(model, path)


def wide(path, gib):
    size, nodes, weights = 4 * WIDTH * WIDTH, [], []
    count = (int(gib) << 30) // size
    with open(path + ".data", "wb") as file:
        for n in range(count):
            tensor = TensorProto(name=f"w{n}", dims=[WIDTH, WIDTH], data_type=TensorProto.FLOAT)
            tensor.data_location = TensorProto.EXTERNAL
            place = {"location": path + ".data", "offset": n * size, "length": size}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            file.write(random.standard_normal((WIDTH, WIDTH), np.float32) / 64)
            weights.append(tensor)
            nodes.append(helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"y{n}"]))
            nodes.append(helper.make_node("Relu", [f"y{n}"], [f"x{n + 1}"]))
    first, last = (
        helper.make_tensor_value_info(f"x{n}", TensorProto.FLOAT, [1, WIDTH]) for n in (0, count)
    )
    graph = helper.make_graph(nodes, "wide", [first], [last], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


{"tune": tune, "wide": wide}[sys.argv[1]](*sys.argv[2:])
