"""Builds a plan from an ONNX model."""

import contextlib
import importlib
import shlex
from typing import Any, List, Optional

from farm_host.channel import Events, Failure, say
from farm_host.session import Session

from .batch_axis import keeps_first_axis
from .calibration import calibration_profile, make_calibrator
from .protocol import BuildRequest, Built, Profile
from .settings import configure
from .tensors import describe, enum_name
from .types import set_io, set_layers


def build(request: BuildRequest, events: Events) -> None:
    events.phase("loading TensorRT")
    session = Session(request["flavor"], request["version"], request["plugins"], events)
    trt = session.trt
    try:
        builder = trt.Builder(session.logger)
    except TypeError:
        hint = "Check the driver and the GPU with `trtfarm probe`."
        raise Failure("environment", "TensorRT could not start its builder", hint) from None
    flags = 0
    if session.has_implicit_batch:
        flags = 1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH)
    if request["strongly_typed"]:
        flags |= 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = builder.create_network(flags)

    events.phase("parsing the model")
    # The parser owns the weights, so it must live until the plan is built.
    parser = trt.OnnxParser(network, session.logger)
    is_version_compatible = "VERSION_COMPATIBLE" in request["flags"]
    if is_version_compatible or request["compat"] is not None:
        # The plugin that would do it otherwise is bound to one version and one kind of GPU.
        parser.set_flag(trt.OnnxParserFlag.NATIVE_INSTANCENORM)
    if not parser.parse_from_file(request["model"]):
        raise parse_failure(parser)
    inputs = [network.get_input(index) for index in range(network.num_inputs)]
    outputs = [network.get_output(index) for index in range(network.num_outputs)]
    set_io(trt, inputs + outputs, request)
    set_layers(trt, network, request)

    if is_version_compatible:
        load_lean_runtime()
    config = builder.create_builder_config()
    settings = configure(session, builder, config, request)
    # An output whose size depends on the data needs a profile, even if every input is fixed.
    has_open_output = any(-1 in tuple(tensor.shape) for tensor in outputs)
    values = request["values"]
    for shapes in request["profiles"] or ([{}] if has_open_output or values else []):
        config.add_optimization_profile(make_profile(builder, inputs, shapes, values))
    if request["calibration_cache"] or request["calibration_data"]:
        config.int8_calibrator = calibrator = make_calibrator(trt, inputs, request)
        settings["calibration"] = enum_name(calibrator.get_algorithm()).lower()
        shapes = calibration_profile(inputs, request)
        profile = make_profile(builder, inputs, shapes, values) if shapes else None
        if profile is not None and not config.set_calibration_profile(profile):
            raise Failure("calibration", "TensorRT refused the shapes at which to calibrate")
    timing_cache = None if session.rtx else merge_timing_caches(config, request["timing_caches"])
    monitor = make_monitor(trt, events)
    if monitor is not None:
        config.progress_monitor = monitor

    events.phase("building")
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise Failure("unknown", "TensorRT could not build the model")
    with open(request["plan"], "wb") as file:
        file.write(plan)
    if timing_cache is not None:
        with open(request["timing_cache"], "wb") as file:
            file.write(config.get_timing_cache().serialize())
    described_inputs = [describe(tensor) for tensor in inputs]
    pin_axes(inputs, request["profiles"])
    described_outputs = [describe(tensor) for tensor in outputs]
    with session.unlogged():
        is_batch = keeps_first_axis(inputs, outputs, request["profiles"])
    events.send(
        Built(
            event="built",
            size=plan.nbytes,
            inputs=described_inputs,
            outputs=described_outputs,
            keeps_first_axis=is_batch,
            settings=settings,
            timing_caches_used=len(request["timing_caches"]),
        )
    )


def load_lean_runtime() -> None:
    """A version-compatible plan embeds this library. From pip it is a package of its own, which the
    loader does not search; otherwise it lies beside TensorRT."""
    with contextlib.suppress(ModuleNotFoundError):
        importlib.import_module("tensorrt_lean_libs")


def pin_axes(inputs: List[Any], profiles: List[Profile]) -> None:
    """Fixes the axes that take one size only. TensorRT then works out the outputs' from them."""
    for tensor in inputs:
        ranges = [each[tensor.name] for each in profiles if tensor.name in each]
        if ranges:
            ends = [each["min"] for each in ranges] + [each["max"] for each in ranges]
            sizes = [set(axis) for axis in zip(*ends)]
            tensor.shape = [min(each) if len(each) == 1 else -1 for each in sizes]


def parse_failure(parser: Any) -> Failure:
    errors = [parser.get_error(index) for index in range(parser.num_errors)]
    for error in errors:
        say(f"[E] {error}")
    if not errors:
        return Failure("invalid_model", "TensorRT could not parse the model")
    first = errors[0]
    node = first.node_name() if hasattr(first, "node_name") else ""
    summary = f"TensorRT could not parse the model: {first.desc().strip()[:500]}"
    # The log names the operator and the reason, so the agent's diagnosis says more where it can.
    if enum_name(first.code()).startswith("UNSUPPORTED"):
        hint = "Export the model without that operator, or build for a newer TensorRT."
        return Failure("unsupported_operator", summary, hint, node, is_tentative=True)
    hint = "Check the model with onnx.checker."
    return Failure("invalid_model", summary, hint, node, is_tentative=True)


def merge_timing_caches(config: Any, paths: List[str]) -> Any:
    """Starts from every cache that this TensorRT and GPU accept. The others are thereby dropped."""
    merged = config.create_timing_cache(b"")
    for path in paths:
        with open(path, "rb") as file:
            other = config.create_timing_cache(file.read())
        if other is None or not merged.combine(other, False):
            say("[trtfarm] TensorRT rejected a timing cache, so it is dropped")
    return merged if config.set_timing_cache(merged, False) else None


def make_profile(builder: Any, inputs: List[Any], shapes: Profile, values: Profile) -> Any:
    profile = builder.create_optimization_profile()
    for tensor in inputs:
        if tensor.is_shape_tensor:
            if tensor.name not in values:
                raise unranged(tensor)
            ends = values[tensor.name]
            profile.set_shape_input(tensor.name, ends["min"], ends["opt"], ends["max"])
        if tensor.name in shapes:
            shape = shapes[tensor.name]
            profile.set_shape(tensor.name, shape["min"], shape["opt"], shape["max"])
    return profile


def unranged(tensor: Any) -> Failure:
    summary = f"the values of input `{tensor.name}` decide the size of other tensors"
    if enum_name(tensor.dtype) not in ("INT32", "INT64"):
        hint = "TensorRT takes only integers for that. Export the model with an integer input."
    else:
        ranges = "x".join(["MIN..MAX"] * max([1, *tensor.shape]))
        hint = f"Give their range, with --values {shlex.quote(tensor.name)}={ranges}."
    return Failure("bad_shapes", summary, hint)


def make_monitor(trt: Any, events: Events) -> Any:
    """Reports TensorRT's own phases. There is no such hook before TensorRT 10."""
    if not hasattr(trt, "IProgressMonitor"):
        return None

    class Monitor(trt.IProgressMonitor):
        def phase_start(self, name: str, _parent: Optional[str], _steps: int) -> None:
            events.phase("building: " + name.lower())

        def step_complete(self, _name: str, _step: int) -> bool:
            return True

        def phase_finish(self, _name: str) -> None:
            pass

    return Monitor()
