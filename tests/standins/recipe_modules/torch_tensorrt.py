"""Stands in for Torch-TensorRT on a real PyTorch that has no GPU.

It prints its settings, and gives the model back as it was. With STANDIN_TORCH_GPU set, running an
input takes eighty times its size of an 8 GiB GPU.
"""

import os
from types import SimpleNamespace

import gpu_memory
import torch

__version__ = "2.8.0+standin"


def to_gpu(tensor):
    mib = 600 + (80 * 4 * tensor.numel() >> 20)
    if "STANDIN_TORCH_GPU" in os.environ:
        if mib > 8192:
            raise RuntimeError("CUDA out of memory. Tried to allocate 900.00 MiB (GPU 0)")
        gpu_memory.hold(mib)
    return tensor


torch.Tensor.cuda = to_gpu
torch.nn.Module.cuda = lambda self: self
torch.cuda.synchronize = lambda: None
Input = dict


def compile(model, *, ir, truncate_long_and_double, **settings):
    print(f"compiling {ir}, gradients {torch.is_grad_enabled()}, {settings}")
    return model


def compile_exported(program, *, truncate_double, enabled_precisions=None, **settings):
    print(f"compiling dynamo, {enabled_precisions}, {settings}")
    return program


def save(program, path, *, inputs, output_format):
    assert output_format == "exported_program"
    with open(path, "wb") as file:
        torch.export.save(program, file)


dynamo = SimpleNamespace(compile=compile_exported)
