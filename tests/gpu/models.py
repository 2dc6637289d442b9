"""The models that the GPU check builds. Their weights are random, so nothing is downloaded."""

import struct
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
import torchvision
from onnx import helper
from torch import nn

sys.path.append(str(Path(__file__).resolve().parents[1] / "setup"))
import fill_graphs
import precision_models


class Encoder(nn.Module):
    """Takes integer tokens and a mask."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(1000, 128)
        self.qkv, self.out, self.norm = nn.Linear(128, 384), nn.Linear(128, 128), nn.LayerNorm(128)

    def forward(self, input_ids, attention_mask):
        x = self.embed(input_ids)
        q, k, v = self.qkv(x).chunk(3, dim=-1)
        scores = q @ k.transpose(1, 2) / 128**0.5 + (attention_mask[:, None, :] - 1.0) * 1e4
        return self.norm(x + self.out(scores.softmax(-1) @ v))


class Loud(nn.Module):
    """Like T5's encoder, it has a few channels whose values grow past FP16's range."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(100, 1024)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(1024, 4096), nn.ReLU(), nn.Linear(4096, 1024)) for _ in range(4)
        )
        self.gain = nn.Parameter(
            torch.cat([torch.full((8,), 60_000.0), torch.full((1016,), 3000.0)])
        )

    def forward(self, input_ids):
        def normed(x):
            return x / (x.pow(2).mean(-1, keepdim=True) + 1e-6).sqrt()

        x = self.embed(input_ids) * 3000
        for block in self.blocks:
            x = x + block(normed(x)) * self.gain
        return normed(x)


class Overflowing(nn.Module):
    """A fused kernel may compute in FP32 unasked. This one's large tensor lies between kernels."""

    def __init__(self):
        super().__init__()
        self.calm, self.loud, self.last = (nn.Conv2d(128, 128, 3, bias=False) for _ in range(3))
        with torch.no_grad():
            self.calm.weight *= 100
            self.loud.weight *= 20_000
            self.last.weight /= 100

    def forward(self, images):
        return self.last(self.loud(self.calm(images).relu()).relu())


class Detector(nn.Module):
    """Takes one image of a fixed size, and gives as many boxes as survive NMS."""

    def __init__(self):
        super().__init__()
        self.head = nn.Conv2d(3, 5, 16, stride=16)

    def forward(self, images):
        raw = self.head(images * 8 - 4)[0].flatten(1).T.sigmoid()
        corners = raw[:, :2] * 200
        boxes = torch.cat([corners, corners + raw[:, 2:4] * 40 + 4], dim=1)
        kept = torchvision.ops.nms(boxes, raw[:, 4], 0.5)
        return boxes[kept], raw[kept, 4]


class Mask(nn.Module):
    """Gives each value of a byte, among them the punctuation of trtexec's export."""

    def forward(self, images):
        return (images * 256).floor().to(torch.uint8)


def small(kernel=3):
    return nn.Sequential(
        nn.Conv2d(3, 64, 3),
        nn.ReLU(),
        nn.Conv2d(64, 64, kernel, padding=kernel // 2 - 1),
        nn.ReLU(),
        nn.Conv2d(64, 32, 3, stride=4),
    )


def normalised(activation):
    """Its batch normalisation stays a node of its own."""
    layers = nn.Conv2d(3, 16, 3), activation, nn.BatchNorm2d(16), nn.Conv2d(16, 8, 3)
    for values in (layers[2].weight, layers[2].bias):
        nn.init.uniform_(values)
    return with_statistics(nn.Sequential(*layers))


def swap():
    """A node that TensorRT gets from plugin.cpp, and ONNX Runtime from a function of that name."""
    body = [
        helper.make_node("Split", ["x"], ["first", "second"]),
        helper.make_node("Concat", ["second", "first"], ["y"], axis=0),
    ]
    opsets = [helper.make_opsetid("", 13), helper.make_opsetid("trtfarm", 1)]
    function = helper.make_function("trtfarm", "SwapHalves", ["x"], ["y"], body, opsets[:1])
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [4, 16]) for name in "xy")
    node = helper.make_node("SwapHalves", ["x"], ["y"], domain="trtfarm")
    graph = helper.make_graph([node], "swap", [x], [y])
    return helper.make_model(graph, opset_imports=opsets, functions=[function], ir_version=8)


def write_cache(path, model, samples):
    """A calibration cache for a sequence of layers, with the range that each tensor really has."""
    nodes, values = onnx.load(path.with_suffix(".onnx")).graph.node, torch.from_numpy(samples)
    ranges = {"images": values.abs().max()}
    for node, layer in zip(nodes, model):
        values = layer(values).detach()
        ranges[node.output[0]] = values.abs().max()
    lines = [f"{name}: {struct.pack('>f', top / 127).hex()}" for name, top in ranges.items()]
    path.write_text("\n".join(["TRT-8503-EntropyCalibration2", *lines, ""]))


def with_statistics(model):
    """Untrained batch norms let activations die out, and then any plan would match."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        model.train()(torch.rand(16, 3, 224, 224))
    return model


def export(path, model, examples, axes, opset=13, outputs=None):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model.eval(),
            tuple(examples.values()),
            str(path),
            input_names=list(examples),
            output_names=outputs,
            dynamic_axes=dict.fromkeys(examples, axes),
            opset_version=opset,
            dynamo=False,
        )


def write_all(folder):
    torch.manual_seed(0)
    images, batch = {"images": torch.rand(1, 3, 224, 224)}, {0: "batch"}
    export(folder / "resnet18.onnx", with_statistics(torchvision.models.resnet18()), images, batch)
    export(folder / "detector.onnx", Detector(), images, {})
    export(folder / "mask.onnx", Mask(), {"images": torch.rand(1, 1, 32, 32)}, {}, outputs=["mask"])
    tokens = {name: torch.ones(2, 8, dtype=torch.long) for name in ("input_ids", "attention_mask")}
    export(folder / "encoder.onnx", Encoder(), tokens, {0: "batch", 1: "length"})
    export(folder / "encoder17.onnx", Encoder(), tokens, {0: "batch", 1: "length"}, opset=17)
    ids = {"input_ids": tokens["input_ids"]}
    export(folder / "loud.onnx", Loud(), ids, {0: "batch", 1: "length"})
    planes = {"images": torch.rand(1, 128, 64, 64)}
    export(folder / "overflowing.onnx", Overflowing(), planes, batch)
    precision_models.write_all(folder)
    wide = nn.Sequential(nn.Conv2d(3, 128, 1), nn.ReLU(), nn.MaxPool2d(32))
    export(folder / "wide.onnx", wide, {"images": torch.rand(1, 3, 384, 640)}, batch)
    onnx.save(swap(), folder / "swap.onnx")
    onnx.save(
        fill_graphs.filled(fill_graphs.GRAPHS / "cost_volume.graph.xz"), folder / "cost_volume.onnx"
    )

    samples, calibrated = torch.rand(32, 3, 64, 64).numpy(), small()
    for name, model in (("small", calibrated), ("small_other", small())):
        export(folder / f"{name}.onnx", model, {"images": torch.rand(1, 3, 64, 64)}, batch)
    write_cache(folder / "small.cache", calibrated, samples)
    export(folder / "small_slower.onnx", small(7), {"images": torch.rand(1, 3, 64, 64)}, batch)
    for name, top in (("clipped", 0.5), ("clipped_higher", 0.5001)):
        export(folder / f"{name}.onnx", normalised(nn.Hardtanh(0.0, top)), images, batch)
    for number in (1, 2):
        export(folder / f"normalised{number}.onnx", normalised(nn.ReLU()), images, batch)
    for number in (1, 2, 3):
        retrained = with_statistics(torchvision.models.resnet18())
        export(folder / f"retrained{number}.onnx", retrained, images, batch)
    for name, count in (("samples", 32), ("inputs", 3), ("inputs5", 5)):
        np.savez(folder / f"{name}.npz", images=samples[:count])
