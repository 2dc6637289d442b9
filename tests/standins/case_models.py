"""Writes the models of the how-to cases into the current folder.

usage: case_models.py segmenter|stereo|detector
"""

import sys


def segmenter():
    import onnx
    from onnx import TensorProto, helper

    node = helper.make_node("ArgMax", ["image"], ["classes"], name="ArgMax_260", axis=1)
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, (1, 3, 512, 512))
    classes = helper.make_tensor_value_info("classes", TensorProto.INT64, (1, 1, 512, 512))
    graph = helper.make_graph([node], "segmenter", [image], [classes])
    opsets = [helper.make_opsetid("", 13)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), "segmenter.onnx")


def stereo():
    """Two exports of one network, each with a fixed size."""
    import onnx

    for name, sizes in {"small": (1, 3, 64, 80), "large": (1, 3, 256, 320)}.items():
        model = onnx.load("cost_volume.onnx")
        for axis, size in zip(model.graph.input[0].type.tensor_type.shape.dim, sizes):
            axis.dim_value = size
        onnx.save(model, f"{name}.onnx")


def detector():
    import torch
    import trtfarm

    class Detector(torch.nn.Module):
        def __init__(self, baked=False):
            super().__init__()
            self.conv, self.baked = torch.nn.Conv2d(3, 6, 32, stride=32), baked

        def forward(self, images):
            print(f"called at {list(map(int, images.shape))}, gradients {torch.is_grad_enabled()}")
            return self.conv(images).reshape(1 if self.baked else images.size(0), 6, -1)

    module, example = Detector().half(), torch.zeros(10, 3, 768, 1280).half()
    trtfarm.export(module, example, "yolov7.pt")
    trtfarm.export(module, example, "yolov7.onnx")
    assert module.training and module.conv.weight.dtype == torch.float16
    try:
        trtfarm.export(Detector(baked=True), example, "baked.pt")
    except trtfarm.ExportError as error:
        print("refused:", error)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
