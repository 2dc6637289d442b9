"""The models that the GPU check builds. Their weights are random, so nothing is downloaded."""

import warnings

import torch
import torchvision
from torch import nn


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


class Detector(nn.Module):
    """Gives its best boxes in the order of their scores, among which are near-ties."""

    def __init__(self):
        super().__init__()
        self.head = nn.Conv2d(3, 5, 16, stride=16)

    def forward(self, images):
        raw = self.head(images * 8 - 4)[0].flatten(1).T.sigmoid()
        return raw[raw[:, 4].topk(100).indices]


def with_statistics(model):
    """Untrained batch norms let activations die out, and then any plan would match."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        model.train()(torch.rand(16, 3, 224, 224))
    return model


def export(path, model, examples, axes):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model.eval(),
            tuple(examples.values()),
            str(path),
            input_names=list(examples),
            dynamic_axes=dict.fromkeys(examples, axes),
            opset_version=17,
            dynamo=False,
        )


def write_all(folder):
    images, batch = {"images": torch.rand(1, 3, 224, 224)}, {0: "batch"}
    tokens = {name: torch.ones(2, 8, dtype=torch.long) for name in ("input_ids", "attention_mask")}
    torch.manual_seed(0)
    for name in ("resnet18", "resnet18_other", "squeezenet1_1"):
        model = torchvision.models.get_model(name.replace("_other", ""))
        export(folder / f"{name}.onnx", with_statistics(model), images, batch)
    export(folder / "encoder.onnx", Encoder(), tokens, {0: "batch", 1: "length"})
    export(folder / "detector.onnx", Detector(), images, {})
    wide = [nn.Conv2d(3, 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, 8, 8, stride=8)]
    export(
        folder / "wide.onnx", nn.Sequential(*wide), {"images": torch.rand(1, 3, 768, 1280)}, batch
    )
