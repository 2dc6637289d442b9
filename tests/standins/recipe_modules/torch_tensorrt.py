"""Stands in for Torch-TensorRT on a real PyTorch that has no GPU.

It prints its settings, and gives the model back as it was.
"""

from types import SimpleNamespace

import torch

__version__ = "2.8.0+standin"
torch.Tensor.cuda = torch.nn.Module.cuda = lambda self: self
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
