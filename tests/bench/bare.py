"""TensorRT's own calls to build MiniLM, and nothing else. No tool can take less time than this."""

import os

import tensorrt_rtx as trt

logger = trt.Logger()
builder = trt.Builder(logger)
network, config = builder.create_network(0), builder.create_builder_config()
parser, profile = trt.OnnxParser(network, logger), builder.create_optimization_profile()
assert parser.parse_from_file("minilm.onnx")
config.num_compute_capabilities = 1
config.set_compute_capability(trt.ComputeCapability.SM86, 0)
for index in range(network.num_inputs):
    profile.set_shape(network.get_input(index).name, (1, 128), (8, 128), (8, 128))
config.add_optimization_profile(profile)
with open("bare.plan", "wb") as file:
    file.write(builder.build_serialized_network(network, config))
os._exit(0)
