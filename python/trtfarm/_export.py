"""Exports a PyTorch module without using the GPU."""

import copy
import inspect
import os
from pathlib import Path
from typing import Any, Iterator, List, Optional, Sequence, Tuple, Union

BATCH_HINT = "Take the batch from the input, as in x.view(x.size(0), -1), or pass batched=False."
TOLERANCE = 1e-3


class ExportError(Exception):
    """The module cannot be exported so that it holds at every batch. Nothing was written."""


def export(
    module: Any,
    example: Any,
    path: Union[str, "os.PathLike[str]"],
    *,
    input_names: Optional[Sequence[str]] = None,
    opset: int = 17,
    batched: bool = True,
) -> Path:
    """Writes `module` to `path`: as ONNX if that ends in `.onnx`, and otherwise as TorchScript.

    `example` is a tensor or a tuple of them, of any batch and on any device. A copy of the module
    is traced on the CPU, in FP32, at a batch of 1 and without gradients. The trace is then checked
    against the module at a batch of 3. In ONNX, the first axis is dynamic and named `batch`.
    """
    import torch

    path = Path(path)
    examples = tuple(example) if isinstance(example, (tuple, list)) else (example,)
    examples = tuple(_on_cpu(each[:1] if batched and each.dim() else each) for each in examples)
    with torch.no_grad():
        model = _cpu_copy(module)
        # Detection heads cache their grids on the first call, which must not end up in the trace.
        model(*examples)
        traced = torch.jit.trace(model, examples, check_trace=False, strict=False)
        if batched:
            _check_batch(model, traced, examples)
        partial = path.with_name(f".{path.name}.partial")
        try:
            if path.suffix.lower() == ".onnx":
                _write_onnx(model, examples, partial, input_names, opset, batched)
            else:
                traced.save(str(partial))
            partial.replace(path)
        finally:
            if partial.exists():
                partial.unlink()
    return path


def _tensors(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        for part in value:
            yield from _tensors(part)
    elif hasattr(value, "is_floating_point"):
        yield value


def _on_cpu(tensor: Any) -> Any:
    tensor = tensor.detach().cpu()
    return tensor.float() if tensor.is_floating_point() else tensor


def _cpu_copy(module: Any) -> Any:
    """A plain deep copy would first double the module's memory on the GPU."""
    import torch

    copies = {}
    for part in module.modules():
        for tensor in _tensors(list(vars(part).values())):
            moved = _on_cpu(tensor).clone()
            is_parameter = isinstance(tensor, torch.nn.Parameter)
            copies[id(tensor)] = torch.nn.Parameter(moved, False) if is_parameter else moved
    return copy.deepcopy(module, copies).cpu().float().eval()


def _check_batch(model: Any, traced: Any, examples: Tuple[Any, ...]) -> None:
    import torch

    def three(each: Any) -> Any:
        if not each.dim():
            return each
        return torch.cat(
            [each, each * 0.5, each * 0.25] if each.is_floating_point() else [each] * 3
        )

    larger = [three(each) for each in examples]
    try:
        single = list(_tensors(model(*examples)))
        wanted, got = list(_tensors(model(*larger))), list(_tensors(traced(*larger)))
    except RuntimeError as error:
        reason = (str(error).strip() or repr(error)).splitlines()[-1]
        raise ExportError(f"it does not run at a batch of 3: {reason}. {BATCH_HINT}") from None
    for index, expected in enumerate(wanted):
        scale = float(expected.abs().max()) if expected.numel() else 0.0
        lost_batch = single[index].shape[:1] == (1,) and expected.shape[:1] != (3,)
        if (
            lost_batch
            or got[index].shape != expected.shape
            or not torch.allclose(got[index].float(), expected.float(), 0, TOLERANCE * scale, True)
        ):
            raise ExportError(f"output {index} does not hold at a batch of 3. {BATCH_HINT}")


def _write_onnx(
    model: Any,
    examples: Tuple[Any, ...],
    path: Path,
    input_names: Optional[Sequence[str]],
    opset: int,
    batched: bool,
) -> None:
    import torch

    inputs = list(input_names or _argument_names(model, len(examples)))
    results = list(_tensors(model(*examples)))
    outputs = [f"output_{index}" for index in range(len(results))]
    every = [*examples, *results]
    named = [name for index, name in enumerate(inputs + outputs) if every[index].shape[:1] == (1,)]
    # Later releases default to another exporter, which needs packages of its own.
    has_two = "dynamo" in inspect.signature(torch.onnx.export).parameters
    torch.onnx.export(
        model,
        examples,
        str(path),
        input_names=inputs,
        output_names=outputs,
        dynamic_axes={name: {0: "batch"} for name in named} if batched else None,
        opset_version=opset,
        **({"dynamo": False} if has_two else {}),
    )


def _argument_names(model: Any, count: int) -> List[str]:
    try:
        parameters = inspect.signature(model.forward).parameters.values()
        names = [each.name for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD]
    except (TypeError, ValueError):
        names = []
    return names[:count] if len(names) >= count else [f"input_{index}" for index in range(count)]
