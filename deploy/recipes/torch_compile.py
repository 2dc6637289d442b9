"""Compiles a model with Torch-TensorRT, or loads what that made and runs it.

usage: torch_compile.py build|verify
"""

import inspect
import sys
import time
from typing import Any, Dict

from handover import Failure, flag, is_release, optional, report, run, value
from torch_inputs import described, kind_of, sample, tensors_in


def library() -> Any:
    """Torch-TensorRT, provided that what it makes would load where the job says."""
    import tensorrt
    import torch_tensorrt

    target, release = value("target.tensorrt"), optional("param.release")
    if not is_release(target, tensorrt.__version__.split(".post")[0]):
        summary = f"the recipe's interpreter has TensorRT {tensorrt.__version__}, not {target}"
        hint = "The agent's owner sets `host.python` or `targets` for it in agent.toml."
        raise Failure("environment", summary, hint)
    if release and not is_release(torch_tensorrt.__version__, release):
        summary = f"this agent has Torch-TensorRT {torch_tensorrt.__version__}, not {release}"
        raise Failure("environment", summary, "Install one release on the agent and the device.")
    return torch_tensorrt


def shared_settings(trt: Any) -> Dict[str, Any]:
    import torch

    def spec(each: Any) -> Any:
        dtype = getattr(torch, each.dtype)
        if each.min == each.max:
            return trt.Input(shape=each.max, dtype=dtype)
        return trt.Input(min_shape=each.min, opt_shape=each.opt, max_shape=each.max, dtype=dtype)

    settings = {
        "inputs": [spec(each) for each in described()],
        "require_full_compilation": flag("param.full"),
        "disable_tf32": flag("option.no_tf32"),
    }
    if optional("option.workspace"):
        settings["workspace_size"] = int(value("option.workspace"))
    if optional("option.precision") == "fp16":
        settings["enabled_precisions"] = {torch.float32, torch.float16}
    return settings


def compile_torchscript(trt: Any, settings: Dict[str, Any]) -> None:
    import torch

    if value("param.format") != "ts":
        hint = "Leave out --param format, or submit a file from torch.export.save."
        raise Failure("invalid_model", "TorchScript compiles only to TorchScript", hint)
    model = torch.jit.load(value("input"), map_location="cpu").eval().cuda()
    settings["truncate_long_and_double"] = flag("param.truncate")
    torch.jit.save(trt.compile(model, ir="ts", **settings), value("output"))


def compile_exported(trt: Any, settings: Dict[str, Any]) -> None:
    import torch

    if not hasattr(trt, "save"):
        summary = f"Torch-TensorRT {trt.__version__} cannot save a compiled exported program"
        raise Failure("environment", summary, "That takes 2.3. Submit TorchScript instead.")
    # It accepts keywords that it does not know, and would leave the model in FP32.
    known = inspect.signature(trt.dynamo.compile).parameters
    if "enabled_precisions" in settings:
        if "enabled_precisions" not in known:
            summary = f"Torch-TensorRT {trt.__version__} takes every type from the model"
            hint = "Export the model in FP16, and leave out --precision."
            raise Failure("no_implementation", summary, hint)
        if "use_explicit_typing" in known:
            settings["use_explicit_typing"] = False
    settings["truncate_double"] = flag("param.truncate")
    compiled = trt.dynamo.compile(torch.export.load(value("input")), **settings)
    examples = [sample(each, each.opt).cuda() for each in described()]
    form = "torchscript" if value("param.format") == "ts" else "exported_program"
    trt.save(compiled, value("output"), inputs=examples, output_format=form)


def build() -> None:
    compiler = compile_torchscript if kind_of(value("input")) == "ts" else compile_exported
    import torch

    trt = library()
    with torch.no_grad():
        compiler(trt, shared_settings(trt))
    report(settings={"torch": str(torch.__version__), "torch_tensorrt": str(trt.__version__)})


def verify() -> None:
    import torch

    # Importing it registers the operators that the archive calls.
    library()
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    with open(value("plan"), "rb") as file:
        is_script = value("param.format") == "ts"
        model = torch.jit.load(file) if is_script else torch.export.load(file).module()
    # The largest shapes run twice, so that the time is that of a warm run.
    for end in ("min", "max", "max"):
        inputs = [sample(each, getattr(each, end)).cuda() for each in described()]
        started = time.perf_counter()
        outputs = tensors_in(model(*inputs))
        torch.cuda.synchronize()
        seconds = time.perf_counter() - started
        if not outputs or any(bool(torch.isnan(output).any()) for output in outputs):
            summary = f"the compiled model gives NaN, or nothing, at its {end} shapes"
            raise Failure("wrong_outputs", summary, "If it is in FP16, try FP32.")
    io = sum(tensor.numel() * tensor.element_size() for tensor in inputs + outputs)
    report(io=io, latency_ms=seconds * 1000)


if __name__ == "__main__":
    run({"build": build, "verify": verify}[sys.argv[1]])
