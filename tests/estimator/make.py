"""Exports or fetches the benchmark's models. Weights are random, since only their shapes matter.

usage: make.py CACHE SET...
"""

from __future__ import annotations

import shutil
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import timm
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from onnxruntime.transformers import float16, onnx_model
from zoo import HERE, Entry, entries

sys.path.append(str(HERE.parent / "setup"))
from fill_graphs import GRAPHS, filled


class FirstOutput(torch.nn.Module):
    """Names the inputs, and keeps the main output."""

    def __init__(self, model: Any, keywords: list[str]) -> None:
        super().__init__()
        self.model, self.keywords = model, keywords

    def forward(self, *inputs: Any) -> Any:
        if self.keywords:
            result = self.model(**dict(zip(self.keywords, inputs)))
        else:
            result = self.model(*inputs)
        return next(iter(result.values())) if isinstance(result, dict) else result


def network(entry: Entry) -> tuple[Any, list[str]]:
    if entry.source == "timm":
        return timm.create_model(entry.name), []
    if entry.source == "torchvision":
        segments = entry.name in torchvision.models.list_models(torchvision.models.segmentation)
        options = {"weights_backbone": None} if segments else {}
        if entry.name in ("googlenet", "inception_v3"):
            options["init_weights"] = None
        return torchvision.models.get_model(entry.name, **options), []
    config = transformers.AutoConfig.from_pretrained(entry.name, use_cache=False)
    model = transformers.AutoModel.from_config(config)
    model = model.get_encoder() if config.is_encoder_decoder else model
    name = model.main_input_name
    return model, [name, "attention_mask"] if name == "input_ids" else [name]


def export(entry: Entry, path: Path) -> None:
    model, keywords = network(entry)
    names = keywords or ["images"]
    is_text = "input_ids" in names
    inputs = [
        torch.ones(1, *entry.item, dtype=torch.int64 if is_text else torch.float32) for _ in names
    ]
    # Equal weights would be merged by the exporter, which trained ones never are.
    for weight in model.parameters():
        if weight.dim() == 1:
            weight.data += torch.rand_like(weight) / 100
    axes = {0: "batch", 1: "sequence"} if is_text else {0: "batch"}
    with torch.no_grad():
        torch.onnx.export(
            FirstOutput(model, keywords).eval(),
            tuple(inputs),
            str(path),
            input_names=names,
            output_names=["output"],
            dynamic_axes={**dict.fromkeys(names, axes), "output": {0: "batch"}},
            opset_version=17,
            dynamo=False,
        )


def original(entry: Entry, path: Path) -> None:
    if entry.source == "graph":
        onnx.save(filled(GRAPHS / f"{entry.name}.graph.xz"), path)
    elif entry.source == "onnx":
        shutil.copyfile(hf_hub_download(entry.name, "onnx/model.onnx"), path)
    else:
        export(entry, path)


def to_fp16(source: Path, path: Path) -> None:
    """As `trtfarm build --precision fp16` does for TensorRT-RTX."""
    model = float16.convert_float_to_float16(str(source), keep_io_types=True)
    onnx_model.OnnxModel(model).topological_sort()
    onnx.save(model, path)


def to_int8(entry: Entry, path: Path) -> None:
    """Symmetric Q/DQ with float biases, which is the form that TensorRT takes."""
    original(entry, path)
    batch = np.random.default_rng(0).standard_normal((1, *entry.item), dtype=np.float32)
    batches = iter([{"images": batch}])

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> Any:
            return next(batches, None)

    options = {"ActivationSymmetric": True, "QuantizeBias": False}
    quantization.quantize_static(path, path, Reader(), per_channel=True, extra_options=options)


def main(cache: Path, sets: list[str]) -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    (cache / "models").mkdir(parents=True, exist_ok=True)
    partial = cache / "partial.onnx"
    for entry in (entry for name in sets for entry in entries(name)):
        given, built = entry.given(cache), entry.built(cache)
        if not given.exists():
            print("making", entry.label, file=sys.stderr)
            (to_int8 if entry.precision == "int8" else original)(entry, partial)
            partial.rename(given)
        if not built.exists():
            to_fp16(given, partial)
            partial.rename(built)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
