"""A PyTorch model's file, and its inputs as the job describes them."""

import json
import zipfile
from typing import Any, List, NamedTuple, Sequence

from handover import Failure, optional, value

TYPES = ("float32", "float16", "int64", "int32", "int8", "uint8", "bool")
SAVE_HINT = "Save it with torch.jit.save or torch.export.save, not torch.save."


class Input(NamedTuple):
    name: str
    dtype: str
    min: List[int]
    opt: List[int]
    max: List[int]


def kind_of(path: str) -> str:
    """`ts` for TorchScript and `ep` for an exported program, without loading it."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = {name.rsplit("/", 1)[-1] for name in archive.namelist()}
    except zipfile.BadZipFile:
        raise Failure("invalid_model", "the file is not a PyTorch archive", SAVE_HINT) from None
    if "constants.pkl" in names:
        return "ts"
    if names & {"serialized_exported_program.json", "archive_format"}:
        return "ep"
    raise Failure("invalid_model", "the file is a checkpoint, which holds no graph", SAVE_HINT)


def described(own_names: Sequence[str] = ()) -> List[Input]:
    """The job's inputs in order. `own_names` gives that order where no parameter does."""
    shapes = json.loads(value("option.shapes"))
    listed = [part.strip() for part in (optional("param.inputs") or "").split(",") if part.strip()]
    if not listed:
        listed = list(shapes) if len(shapes) == 1 else list(own_names[: len(shapes)])
    inputs = []
    for part in listed:
        name, _, dtype = (part, "", "float32") if part in shapes else part.rpartition(":")
        if name in shapes and dtype in TYPES:
            inputs.append(Input(name, dtype, **shapes[name]))
    if len(inputs) != len(listed) or sorted(each.name for each in inputs) != sorted(shapes):
        raise Failure(
            "bad_shapes",
            f"the shapes of {', '.join(shapes)} do not match the model's inputs",
            "List each once, in order, as in --param inputs=ids:int64,image. "
            f"The types are {', '.join(TYPES)}.",
        )
    return inputs


def sample(each: Input, shape: Sequence[int]) -> Any:
    """Fractions, or else ones, which are valid as indices and as masks."""
    import torch

    dtype = getattr(torch, each.dtype)
    if dtype.is_floating_point:
        return torch.rand(list(shape)).to(dtype)
    return torch.ones(list(shape), dtype=dtype)


def tensors_in(result: Any) -> List[Any]:
    """A model's outputs, however it nests them."""
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, (list, tuple)):
        return [tensor for part in result for tensor in tensors_in(part)]
    return [result] if hasattr(result, "shape") else []


def last_line(error: Exception) -> str:
    """PyTorch's errors start with a trace of the model's code, and end with the reason."""
    return (str(error).strip() or repr(error)).splitlines()[-1]
