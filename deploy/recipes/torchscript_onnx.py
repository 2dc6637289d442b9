"""Exports TorchScript to ONNX on the CPU, at the smallest shapes and with no gradients."""

import inspect
import os
from typing import Any, Dict, List

from handover import Failure, flag, report, run, value
from torch_inputs import Input, described, kind_of, last_line, sample, tensors_in

BATCH_HINT = (
    "Trace it again without a fixed batch size, as in x.view(x.size(0), -1). "
    "If its first axis is no batch, add --param batched=false."
)


def batched_inputs(inputs: List[Input]) -> List[str]:
    """Those whose first axis has the first input's sizes, if that is a batch and can pass 1."""
    first = inputs[0]
    if not flag("param.batched") or first.max[0] == 1:
        return []
    batch = (first.min[0], first.opt[0], first.max[0])
    return [each.name for each in inputs if (each.min[0], each.opt[0], each.max[0]) == batch]


def outputs_of(model: Any, examples: List[Any], hint: str) -> List[Any]:
    try:
        return tensors_in(model(*examples))
    except RuntimeError as error:
        shapes = ", ".join("x".join(map(str, example.shape)) for example in examples)
        summary = f"the model does not run at {shapes}: {last_line(error)}"
        raise Failure("bad_shapes", summary, hint) from None


def check_batch(one: List[Any], two: List[Any]) -> None:
    """A trace that has a batch of 1 written into it often runs at 2, and gives the wrong shape."""
    for index, single in enumerate(one):
        double = two[index]
        if tuple(single.shape[:1]) == (1,) and tuple(double.shape) != (2, *single.shape[1:]):
            summary = (
                f"the trace does not hold at other batches: output {index} is "
                f"{list(single.shape)} for one sample and {list(double.shape)} for two"
            )
            raise Failure("bad_shapes", summary, BATCH_HINT)


def dynamic_axes(each: Input, is_batched: bool) -> Dict[int, str]:
    varying = [axis for axis, size in enumerate(each.min) if size != each.max[axis]]
    axes = {axis: f"{each.name}_{axis}" for axis in varying}
    return {**axes, 0: "batch"} if is_batched else axes


def main() -> None:
    if kind_of(value("input")) != "ts":
        hint = "Save it with torch.jit.save, or use the recipe torch-tensorrt."
        raise Failure("invalid_model", "the file is an exported program, not TorchScript", hint)
    # The GPU's memory is for TensorRT.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    import torch

    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    model = torch.jit.load(value("input"), map_location="cpu").eval()
    inputs = described([argument.name for argument in model.forward.schema.arguments[1:]])
    batched = batched_inputs(inputs)

    def examples(batch: int) -> List[Any]:
        def shape(each: Input) -> List[int]:
            smallest = [max(size, 1) for size in each.min]
            return [batch, *smallest[1:]] if each.name in batched else smallest

        return [sample(each, shape(each)) for each in inputs]

    hint = "Check --shape and --param inputs." + (f" {BATCH_HINT}" if batched else "")
    outputs = outputs_of(model, examples(1), hint)
    names = [f"output_{index}" for index in range(len(outputs))]
    axes = {each.name: dynamic_axes(each, each.name in batched) for each in inputs}
    if batched:
        check_batch(outputs, outputs_of(model, examples(2), BATCH_HINT))
        for index, output in enumerate(outputs):
            if tuple(output.shape[:1]) == (1,):
                axes[names[index]] = {0: "batch"}

    # The newer exporter, which later releases default to, does not read TorchScript.
    has_two = "dynamo" in inspect.signature(torch.onnx.export).parameters
    torch.onnx.export(
        model,
        tuple(examples(1)),
        value("output"),
        input_names=[each.name for each in inputs],
        output_names=names,
        dynamic_axes={name: named for name, named in axes.items() if named},
        opset_version=int(value("param.opset")),
        **({"dynamo": False} if has_two else {}),
    )
    traced = {each.name: list(examples(1)[index].shape) for index, each in enumerate(inputs)}
    print(f"exported on the CPU at {traced}")
    report(settings={"torch": str(torch.__version__), "exported_at": traced})


if __name__ == "__main__":
    run(main)
