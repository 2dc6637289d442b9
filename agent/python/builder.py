"""Makes trtfarm's TensorRT calls, in a child process of the agent.

usage: builder.py probe|build|verify|load REQUEST.json

Events are appended, one JSON object to a line, to the file that the request names. Whatever is
printed is the job's log. This runs on a Jetson Nano: Python 3.6, and only the standard library.
"""

import array
import ctypes
import importlib
import json
import math
import os
import re
import sys
import threading
import time
import traceback
from typing import Any, Callable, Dict, Iterator, List, Optional, Tuple

Json = Dict[str, Any]

MODULES = {"tensorrt": "tensorrt", "tensorrt-rtx": "tensorrt_rtx"}

# TensorRT's name for each element type: trtfarm's name, and its width in bits.
DTYPES = {
    "FLOAT": ("float32", 32),
    "HALF": ("float16", 16),
    "BF16": ("bfloat16", 16),
    "FP8": ("float8e4m3fn", 8),
    "FP4": ("float4e2m1", 4),
    "INT64": ("int64", 64),
    "INT32": ("int32", 32),
    "INT8": ("int8", 8),
    "INT4": ("int4", 4),
    "UINT8": ("uint8", 8),
    "BOOL": ("bool", 8),
}

TIMED_RUNS = 10
TIMING_SECONDS = 2.0


class Failure(Exception):
    """A failure that the script can describe. `cause` is one of trtfarm's causes."""

    def __init__(self, cause: str, summary: str, hint: str = "", node: str = "") -> None:
        super().__init__(summary)
        self.fields = {"cause": cause, "summary": summary, "hint": hint, "node": node}


class Events:
    """The structured channel to the agent. TensorRT logs from several threads."""

    def __init__(self, path: str) -> None:
        self.file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        self.lock = threading.Lock()

    def send(self, event: str, **fields: Any) -> None:
        with self.lock:
            os.write(self.file, (json.dumps(dict(fields, event=event)) + "\n").encode("ascii"))

    def phase(self, name: str) -> None:
        self.send("phase", name=name)


def say(text: str) -> None:
    # Python 3.6 takes a C locale for ASCII, and names in a model can be anything.
    os.write(2, (text + "\n").encode("utf-8", "replace"))


def enum_name(value: Any) -> str:
    return str(value).split(".")[-1]


def probe(_request: Json, events: Events) -> None:
    for flavor, module in sorted(MODULES.items()):
        try:
            trt = importlib.import_module(module)
            version = trt.__version__
        except Exception as error:
            if getattr(error, "name", None) != module:
                events.send("broken", flavor=flavor, why=str(error))
            continue
        names = dir(getattr(trt, "ComputeCapability", None))
        found = [re.match(r"SM(\d+)(\d)$", name) for name in names]
        events.send(
            "found",
            flavor=flavor,
            version=".".join([*re.findall(r"\d+", version.split(".post")[0]), "0"][:4]),
            cuda=cuda_major(trt, module),
            capabilities=[".".join(match.groups()) for match in found if match],
        )


def cuda_major(trt: Any, module: str) -> Optional[int]:
    """The CUDA that this TensorRT was built for, from its wheel's name or its loaded runtime."""
    site = os.path.dirname(os.path.dirname(trt.__file__))
    match = re.search(r"(?m)^" + module + r"_cu(\d+)[-_]", "\n".join(sorted(os.listdir(site))))
    if not match and os.path.exists("/proc/self/maps"):
        with open("/proc/self/maps", errors="replace") as maps:
            match = re.search(r"libcudart\.so\.(\d+)", maps.read())
    return int(match.group(1)) if match else None


class Session:
    """An imported TensorRT, with its messages going to the log."""

    def __init__(self, request: Json, events: Events) -> None:
        self.events = events
        self.rtx = request["flavor"] == "tensorrt-rtx"
        self.memory: Dict[str, int] = {}
        try:
            trt: Any = importlib.import_module(MODULES[request["flavor"]])
        except ImportError as error:
            hint = "Repair it, and restart the agent."
            raise Failure("environment", f"TensorRT does not import: {error}", hint) from None
        if not (request["version"] + ".").startswith(trt.__version__.split(".post")[0] + "."):
            summary = f"TensorRT is now {trt.__version__}, not {request['version']}"
            raise Failure("environment", summary, "Restart the agent after an upgrade.")
        self.trt = trt
        self.major = int(trt.__version__.split(".")[0])
        record = self.record

        class Logger(trt.ILogger):
            def log(self, severity: Any, message: str) -> None:
                record(int(severity), message)

        self.logger = Logger()
        if hasattr(trt, "init_libnvinfer_plugins"):
            trt.init_libnvinfer_plugins(self.logger, "")
        self.plugins = [self.load_plugin(path) for path in request.get("plugins", [])]

    def load_plugin(self, path: str) -> Any:
        """Most libraries register their plugins when loaded; newer ones wait to be asked."""
        try:
            library = ctypes.CDLL(os.path.abspath(path), mode=ctypes.RTLD_GLOBAL)
        except OSError as error:
            hint = "Compile it for this target's OS, CPU, CUDA and TensorRT."
            raise Failure("environment", f"a plugin does not load: {error}", hint) from None
        if hasattr(library, "getCreators") or hasattr(library, "getPluginCreators"):
            self.trt.get_plugin_registry().load_library(os.path.abspath(path))
        return library

    def record(self, severity: int, message: str) -> None:
        if severity > 3:
            return
        line = f"[{'FEWI'[severity]}] {message}"
        say(line)
        if severity < 2:
            self.events.send("error", text=line[:2000])
        total = re.match(r"Total (Activation|Weights) Memory: (\d+)", message)
        if total:
            name = "weights" if total.group(1) == "Weights" else "activations"
            self.memory[name] = max(self.memory.get(name, 0), int(total.group(2)))


def build(request: Json, events: Events) -> None:
    events.phase("loading TensorRT")
    session = Session(request, events)
    trt = session.trt
    try:
        builder = trt.Builder(session.logger)
    except TypeError:
        hint = "Check the driver and the GPU with `trtfarm probe`."
        raise Failure("environment", "TensorRT could not start its builder", hint) from None
    flags = 0
    if not session.rtx and session.major < 10:
        flags = 1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH)
    network = builder.create_network(flags)

    events.phase("parsing the model")
    # The parser owns the weights, so it must live until the plan is built.
    parser = trt.OnnxParser(network, session.logger)
    if request["options"].get("version_compatible"):
        # The plugin that would do it otherwise is bound to one version.
        parser.set_flag(trt.OnnxParserFlag.NATIVE_INSTANCENORM)
    if not parser.parse_from_file(request["model"]):
        raise parse_failure(parser)
    inputs = [network.get_input(index) for index in range(network.num_inputs)]
    outputs = [network.get_output(index) for index in range(network.num_outputs)]

    config = builder.create_builder_config()
    settings = configure(session, builder, config, request)
    for shapes in request["profiles"]:
        config.add_optimization_profile(make_profile(builder, inputs, shapes))
    if request["calibration_cache"] or request["calibration_data"]:
        config.int8_calibrator = calibrator = make_calibrator(trt, inputs, request)
        settings["calibration"] = enum_name(calibrator.get_algorithm()).lower()
        for shapes in request["profiles"][:1]:
            config.set_calibration_profile(make_profile(builder, inputs, shapes))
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
    described = [describe(tensor) for tensor in inputs]
    pin_axes(inputs, request["profiles"])
    events.send(
        "built",
        size=plan.nbytes,
        inputs=described,
        outputs=[describe(tensor) for tensor in outputs],
        memory=session.memory,
        settings=settings,
        timing_caches_used=len(request["timing_caches"]),
    )


def pin_axes(inputs: List[Any], profiles: List[Json]) -> None:
    """Fixes the axes that take one size only. TensorRT then works out the outputs' from them."""
    for tensor in inputs:
        ends = [each[tensor.name] for each in profiles if tensor.name in each]
        if ends:
            axes = range(len(tensor.shape))
            sizes = [{end[side][axis] for end in ends for side in ("min", "max")} for axis in axes]
            tensor.shape = [min(each) if len(each) == 1 else -1 for each in sizes]


def parse_failure(parser: Any) -> Failure:
    errors = [parser.get_error(index) for index in range(parser.num_errors)]
    for error in errors:
        say(f"[E] {error}")
    if not errors:
        return Failure("invalid_model", "TensorRT could not parse the model")
    first = errors[0]
    node = first.node_name() if hasattr(first, "node_name") else ""
    operator = first.node_operator() if hasattr(first, "node_operator") else ""
    unknown = "Plugin not found" in first.desc() or "No importer registered" in first.desc()
    if unknown:
        summary = f"TensorRT has no operator or plugin named {operator or 'as that node is'}"
    else:
        summary = f"TensorRT could not parse the model: {first.desc().strip()[:500]}"
    if unknown or enum_name(first.code()).startswith("UNSUPPORTED"):
        hint = "Export the model without that operator, or build for a newer TensorRT."
        return Failure("unsupported_operator", summary, hint, node)
    return Failure("invalid_model", summary, "Check the model with onnx.checker.", node)


def configure(session: Session, builder: Any, config: Any, request: Json) -> Json:
    """Applies the request's options, and returns the settings in force."""
    trt, options, flags = session.trt, request["options"], list(request["flags"])
    capability = request["compute_capability"]
    if session.rtx:
        name = "SM" + capability.replace(".", "") if capability else "CURRENT"
        config.num_compute_capabilities = 1
        if not config.set_compute_capability(getattr(trt.ComputeCapability, name), 0):
            raise Failure("environment", f"TensorRT-RTX does not build for {name}")
    # TensorRT would only warn, and build in FP32.
    if "FP16" in flags and not builder.platform_has_fast_fp16:
        raise Failure("no_implementation", "this GPU has no fast FP16", "Build it in FP32.")
    if "INT8" in flags and not builder.platform_has_fast_int8:
        raise Failure("no_implementation", "this GPU has no fast INT8", "Build it in FP16.")

    settings = {"workspace": set_workspace(trt, config, options.get("workspace"), request)}
    if request.get("tactic_memory"):
        config.set_memory_pool_limit(trt.MemoryPoolType.TACTIC_DRAM, request["tactic_memory"])
    if "dla" in options:
        if options["dla"]["core"] >= builder.num_DLA_cores:
            raise Failure("environment", f"this host has {builder.num_DLA_cores} DLA cores")
        config.default_device_type = trt.DeviceType.DLA
        config.DLA_core = options["dla"]["core"]
        flags += ["GPU_FALLBACK"] if options["dla"]["gpu_fallback"] else []
    flags += ["VERSION_COMPATIBLE"] if options.get("version_compatible") else []
    for flag in flags:
        config.set_flag(getattr(trt.BuilderFlag, flag))
    if options.get("no_tf32"):
        config.clear_flag(trt.BuilderFlag.TF32)
    if "compat" in options:
        level = "AMPERE_PLUS" if options["compat"] == "ampere+" else "SAME_COMPUTE_CAPABILITY"
        config.hardware_compatibility_level = getattr(trt.HardwareCompatibilityLevel, level)
    if "optimization_level" in options:
        config.builder_optimization_level = options["optimization_level"]
    for source, wanted in options.get("tactic_sources", {}).items():
        mask, bit = config.get_tactic_sources(), 1 << int(getattr(trt.TacticSource, source.upper()))
        if not config.set_tactic_sources(mask | bit if wanted else mask & ~bit):
            raise Failure("unknown", f"TensorRT refused the tactic source {source}")

    settings.update(flags=flags, tf32=config.get_flag(trt.BuilderFlag.TF32))
    if not session.rtx:
        mask, sources = config.get_tactic_sources(), trt.TacticSource.__members__.items()
        settings["tactic_sources"] = [name.lower() for name, bit in sources if mask >> int(bit) & 1]
    if hasattr(config, "builder_optimization_level"):
        settings["optimization_level"] = config.builder_optimization_level
    return settings


def set_workspace(trt: Any, config: Any, asked: Optional[int], request: Json) -> Any:
    if not hasattr(config, "set_memory_pool_limit"):
        # Before 8.4 the default is no workspace at all.
        config.max_workspace_size = request["open_workspace"] if asked is None else asked
        return config.max_workspace_size
    if asked is not None:
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, asked)
    in_force = config.get_memory_pool_limit(trt.MemoryPoolType.WORKSPACE)
    if asked not in (None, in_force):
        raise Failure("unknown", f"TensorRT refused a workspace of {asked} bytes")
    return in_force


def merge_timing_caches(config: Any, paths: List[str]) -> Any:
    """Starts from every cache that this TensorRT and GPU accept. The others are thereby dropped."""
    merged = config.create_timing_cache(b"")
    for path in paths:
        with open(path, "rb") as file:
            other = config.create_timing_cache(file.read())
        if other is None or not merged.combine(other, False):
            say("[trtfarm] TensorRT rejected a timing cache, so it is dropped")
    return merged if config.set_timing_cache(merged, False) else None


def read_batches(path: str) -> Iterator[Dict[str, Tuple[str, bytes]]]:
    """Each batch's type and bytes by input. The file ends in a JSON index and its length."""
    with open(path, "rb") as file:
        file.seek(-8, os.SEEK_END)
        length = int.from_bytes(file.read(8), "little")
        file.seek(-8 - length, os.SEEK_END)
        for case in json.loads(file.read(length).decode("utf-8"))["cases"]:
            batch = {}
            for entry in case["inputs"]:
                file.seek(entry["offset"])
                batch[entry["name"]] = (entry["dtype"], file.read(entry["size"]))
            yield batch


def make_calibrator(trt: Any, inputs: List[Any], request: Json) -> Any:
    cache = None
    if request["calibration_cache"]:
        with open(request["calibration_cache"], "rb") as file:
            cache = file.read().lstrip(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
        if not cache.startswith(b"TRT-"):
            raise Failure("calibration", "that is not a calibration cache", "It starts with TRT-.")
    # A cache is read only by the algorithm that its first line names.
    is_min_max = cache is not None and b"MinMax" in cache.split(b"\n")[0]
    base: Any = trt.IInt8MinMaxCalibrator if is_min_max else trt.IInt8EntropyCalibrator2
    batches = iter(()) if cache else read_batches(request["calibration_data"])
    types = {tensor.name: describe(tensor)["dtype"] for tensor in inputs}
    cuda = None if cache else Cuda()

    class Calibrator(base):
        def get_batch_size(self) -> int:
            # The batch is in the shapes, as it is for every ONNX model.
            return 1

        def get_batch(self, names: List[str]) -> Optional[List[int]]:
            batch = next(batches, None)
            if batch is None or cuda is None:
                return None
            cuda.free_all()
            return [cuda.upload(narrow(*batch[name], types[name])) for name in names]

        def read_calibration_cache(self) -> Optional[bytes]:
            return cache

        def write_calibration_cache(self, _cache: Any) -> None:
            pass

    return Calibrator()


def narrow(dtype: str, data: bytes, wanted: str) -> bytes:
    """TensorRT 8 takes a model's 64-bit inputs as 32-bit ones."""
    codes = {"int64": "q", "int32": "i", "float64": "d", "float32": "f"}
    if dtype == wanted:
        return data
    return array.array(codes[wanted], array.array(codes[dtype], data).tolist()).tobytes()


def make_profile(builder: Any, inputs: List[Any], shapes: Json) -> Any:
    profile = builder.create_optimization_profile()
    for tensor in inputs:
        if tensor.is_shape_tensor:
            summary = f"the values of input `{tensor.name}` decide the size of other tensors"
            raise Failure("bad_shapes", summary, "Export the model with that input as a constant.")
        if tensor.name in shapes:
            shape = shapes[tensor.name]
            profile.set_shape(tensor.name, shape["min"], shape["opt"], shape["max"])
    return profile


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


def describe(tensor: Any) -> Json:
    dtype = enum_name(tensor.dtype)
    axes = [size if size >= 0 else None for size in tensor.shape]
    return {"name": tensor.name, "dtype": DTYPES.get(dtype, (dtype.lower(),))[0], "axes": axes}


class Cuda:
    """The few driver calls that running a plan needs, on device 0."""

    OUT_OF_MEMORY = 2

    def __init__(self) -> None:
        try:
            self.library = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
        except OSError as error:
            raise Failure("environment", f"the CUDA driver does not load: {error}") from None
        device, context, self.stream = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_void_p()
        self.buffers: List[ctypes.c_uint64] = []
        self.allocated = 0
        self.call("cuInit", 0)
        self.call("cuDeviceGet", ctypes.byref(device), 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        self.call("cuCtxSetCurrent", context)
        self.call("cuStreamCreate", ctypes.byref(self.stream), 0)

    def call(self, name: str, *arguments: Any) -> None:
        status = getattr(self.library, name)(*arguments)
        if status == self.OUT_OF_MEMORY:
            hint = "Use smaller shapes, or free the GPU's memory."
            raise Failure(
                "out_of_device_memory", "the GPU has too little memory to run the plan", hint
            )
        if status != 0:
            raise Failure("unknown", f"{name} failed with CUDA error {status}")

    def allocate(self, size: int) -> int:
        address = ctypes.c_uint64()
        self.call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(max(size, 1)))
        self.buffers.append(address)
        self.allocated += size
        return address.value

    def upload(self, data: bytes) -> int:
        address = self.allocate(len(data))
        self.call("cuMemcpyHtoD_v2", ctypes.c_uint64(address), data, ctypes.c_size_t(len(data)))
        return address

    def download(self, address: int, size: int) -> Any:
        data = ctypes.create_string_buffer(size)
        if size:
            self.call("cuMemcpyDtoH_v2", data, ctypes.c_uint64(address), ctypes.c_size_t(size))
        return data

    def free_all(self) -> None:
        while self.buffers:
            self.call("cuMemFree_v2", self.buffers.pop())
        self.allocated = 0

    def finish(self) -> None:
        self.call("cuCtxSynchronize")


def byte_size(shape: Any, dtype: Any) -> int:
    bits = DTYPES.get(enum_name(dtype), ("", 64))[1]
    for size in shape:
        bits *= size
    return math.ceil(bits / 8)


def require(succeeded: Any, step: str) -> None:
    if not succeeded:
        raise Failure("unknown", f"the plan could not {step}")


class Output:
    """An output's buffer. Where its shape depends on the data, TensorRT fills this in."""

    def __init__(self, name: str, dtype: Any, shape: Any, cuda: Cuda) -> None:
        self.name, self.dtype, self.shape, self.cuda = name, dtype, tuple(shape), cuda
        self.is_known = all(size >= 0 for size in self.shape)
        self.capacity = byte_size(self.shape, dtype) if self.is_known else 0
        self.address = cuda.allocate(self.capacity)
        self.allocator: Any = None

    def make_allocator(self, trt: Any) -> Any:
        output = self

        class Allocator(trt.IOutputAllocator):
            def reallocate_output(self, _name: str, _memory: int, size: int, *_: Any) -> int:
                if size > output.capacity:
                    output.address, output.capacity = output.cuda.allocate(size), size
                return output.address

            reallocate_output_async = reallocate_output

            def notify_shape(self, _name: str, shape: Any) -> None:
                output.shape = tuple(shape)

        self.allocator = Allocator()
        return self.allocator

    def save(self, path: str) -> Json:
        with open(path, "wb") as file:
            file.write(self.cuda.download(self.address, byte_size(self.shape, self.dtype)))
        return dict(describe(self), shape=self.shape, path=path)


Bound = Tuple[Callable[[], bool], List[Output]]


def upload(cuda: Cuda, tensor: Json) -> int:
    with open(tensor["path"], "rb") as file:
        return cuda.upload(file.read())


def bind_by_name(trt: Any, engine: Any, context: Any, cuda: Cuda, inputs: List[Json]) -> Bound:
    """Sets up one run through the interface of TensorRT 8.5 and later."""
    for tensor in inputs:
        require(context.set_input_shape(tensor["name"], tensor["shape"]), "take its shapes")
        require(context.set_tensor_address(tensor["name"], upload(cuda, tensor)), "take its inputs")
    outputs = []
    for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
        if engine.get_tensor_mode(name) == trt.TensorIOMode.OUTPUT:
            output = Output(
                name, engine.get_tensor_dtype(name), context.get_tensor_shape(name), cuda
            )
            if output.is_known:
                context.set_tensor_address(name, output.address)
            else:
                context.set_output_allocator(name, output.make_allocator(trt))
            outputs.append(output)
    return lambda: bool(context.execute_async_v3(cuda.stream.value)), outputs


def bind_by_index(_trt: Any, engine: Any, context: Any, cuda: Cuda, inputs: List[Json]) -> Bound:
    """Sets up one run through the older interface, where each profile has its own bindings."""
    count = engine.num_bindings // engine.num_optimization_profiles
    first = count * context.active_optimization_profile
    addresses, outputs = [0] * engine.num_bindings, []
    for tensor in inputs:
        index = first + engine.get_binding_index(tensor["name"])
        require(context.set_binding_shape(index, tensor["shape"]), "take its shapes")
        addresses[index] = upload(cuda, tensor)
    for index in range(count):
        if not engine.binding_is_input(index):
            name, dtype = engine.get_binding_name(index), engine.get_binding_dtype(index)
            outputs.append(Output(name, dtype, context.get_binding_shape(first + index), cuda))
            addresses[first + index] = outputs[-1].address
    return lambda: bool(context.execute_async_v2(addresses, cuda.stream.value)), outputs


def median_milliseconds(run: Callable[[], bool], cuda: Cuda) -> float:
    """Times all but the first run, which compiles and loads kernels."""
    times: List[float] = []
    while len(times) < 2 or (len(times) <= TIMED_RUNS and sum(times[1:]) < TIMING_SECONDS):
        start = time.perf_counter()
        require(run(), "be run")
        cuda.finish()
        times.append(time.perf_counter() - start)
    return 1000 * sorted(times[1:])[(len(times) - 1) // 2]


def load(request: Json, events: Events) -> Tuple[Session, Any, Any]:
    """The session, the runtime and the engine. Each needs those before it to stay alive."""
    events.phase("loading the plan")
    session, options = Session(request, events), request.get("options", {})
    runtime = session.trt.Runtime(session.logger)
    if options.get("version_compatible"):
        runtime.engine_host_code_allowed = True
    if "dla" in options:
        runtime.DLA_core = options["dla"]["core"]
    with open(request["plan"], "rb") as file:
        file.seek(request.get("offset", 0))
        engine = runtime.deserialize_cuda_engine(file.read())
    require(engine is not None, "be loaded")
    return session, runtime, engine


def largest_inputs(trt: Any, engine: Any) -> List[Json]:
    """Zeros for each input, at the first profile's largest shape, for a plan with no model."""
    if hasattr(engine, "num_io_tensors"):
        names = map(engine.get_tensor_name, range(engine.num_io_tensors))
        found = [
            (name, engine.get_tensor_profile_shape(name, 0)[2], engine.get_tensor_dtype(name))
            for name in names
            if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT
        ]
    else:
        found = [
            (
                engine.get_binding_name(n),
                engine.get_profile_shape(0, n)[2],
                engine.get_binding_dtype(n),
            )
            for n in range(engine.num_bindings // engine.num_optimization_profiles)
            if engine.binding_is_input(n)
        ]
    inputs = []
    for index, (name, shape, dtype) in enumerate(found):
        inputs.append({"name": name, "shape": list(shape), "path": f"zeros{index}"})
        with open(f"zeros{index}", "wb") as file:
            file.truncate(byte_size(shape, dtype))
    return inputs


def verify(request: Json, events: Events) -> None:
    cuda = Cuda()
    session, _runtime, engine = load(request, events)
    context = engine.create_execution_context()
    require(context is not None, "get an execution context")
    bind = bind_by_name if hasattr(engine, "num_io_tensors") else bind_by_index

    events.phase("running the plan")
    runs: List[Json] = request["runs"] or [
        {"profile": 0, "inputs": largest_inputs(session.trt, engine), "folder": "."}
    ]
    saved, measured, bound = [], [], []
    for run in runs:
        if run["profile"] != context.active_optimization_profile:
            switched = context.set_optimization_profile_async(run["profile"], cuda.stream.value)
            require(switched, "switch profiles")
        cuda.free_all()
        execute, outputs = bind(session.trt, engine, context, cuda, run["inputs"])
        # The context keeps pointers to the outputs' allocators.
        bound.append(outputs)
        latency = median_milliseconds(execute, cuda)
        measured.append((cuda.allocated, latency))
        saved.append([out.save(f"{run['folder']}/output{i}") for i, out in enumerate(outputs)])
    io, latency = max(measured)
    say(f"[trtfarm] made {len(runs)} runs; the largest takes {latency:.3f} ms")
    events.send("ran", outputs=saved, io=io, latency_ms=latency)
    # The agent samples memory ten times a second, and a small plan is done sooner than that.
    time.sleep(0.25)


def main() -> int:
    commands: Json = {"probe": probe, "build": build, "verify": verify, "load": load}
    with open(sys.argv[2], encoding="utf-8") as file:
        request = json.load(file)
    events = Events(request["events"])
    try:
        commands[sys.argv[1]](request, events)
        return 0
    except Failure as known:
        failure = known
    except MemoryError:
        failure = Failure("out_of_host_memory", "the builder ran out of host memory")
    except OSError as error:
        failure = Failure("environment", f"a file operation failed: {error}", "Check the disk.")
    except Exception as error:
        say(traceback.format_exc())
        failure = Failure("unknown", f"the builder raised {type(error).__name__}: {error}")
    events.send("failed", **failure.fields)
    return 1


if __name__ == "__main__":
    # TensorRT's objects can crash when they are destroyed out of order, as at interpreter exit.
    os._exit(main())
