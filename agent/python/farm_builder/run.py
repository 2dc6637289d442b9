"""Loads a plan, runs it, and reports its outputs, its memory and its time."""

import array
import time
from typing import Any, Callable, Dict, List, Optional, Tuple

from farm_host.channel import Events, Failure, require, say
from farm_host.session import Session

from .binding import Bound, Output, bind_by_index, bind_by_name, bind_implicit_batch
from .cuda import Cuda
from .protocol import Ran, Run, TensorFile, VerifyRequest
from .tensors import ARRAY_CODES, byte_size, dtype_name, padded

TIMED_RUNS = 10
TIMING_SECONDS = 2.0
CORNERS = ["min", "opt", "max"]


class Loaded:
    """A plan that is ready to run."""

    def __init__(self, request: VerifyRequest, events: Events) -> None:
        self.request = request
        self.cuda = Cuda()
        events.phase("loading the plan")
        self.session = Session(request["flavor"], request["version"], request["plugins"], events)
        self.runtime = self.session.make_runtime()
        if request["allows_host_code"]:
            self.runtime.engine_host_code_allowed = True
        if request["dla_core"] is not None:
            self.runtime.DLA_core = request["dla_core"]
        self.engine = self.session.load_plan(self.runtime, request["plan"])
        self.context = self.engine.create_execution_context()
        require(self.context is not None, "get an execution context")
        self.is_implicit = (
            self.session.has_implicit_batch and self.engine.has_implicit_batch_dimension
        )
        # The context keeps pointers to the outputs' allocators.
        self.outputs: List[List[Output]] = []
        self.profiler: Any = None

    def bind(self, run: Run) -> Bound:
        """Frees the buffers of the last run, and sets this one up."""
        if run["profile"] != self.context.active_optimization_profile:
            stream = self.cuda.stream.value
            require(
                self.context.set_optimization_profile_async(run["profile"], stream),
                "switch profiles",
            )
        self.cuda.free_all()
        bind: Callable[..., Bound]
        if self.is_implicit:
            bind = bind_implicit_batch
        elif hasattr(self.engine, "num_io_tensors"):
            bind = bind_by_name
        else:
            bind = bind_by_index
        execute, outputs = bind(
            self.session.trt, self.engine, self.context, self.cuda, run["inputs"], self.request
        )
        self.outputs.append(outputs)
        return execute, outputs

    def run_of_zeros(self, corner: str) -> Run:
        """For a plan whose inputs only the engine knows."""
        inputs = own_inputs(self.session.trt, self.engine, self.is_implicit, corner)
        return Run(profile=0, inputs=write_zeros(inputs, self.request, corner), folder=".")


def verify(request: VerifyRequest, events: Events) -> None:
    plan = Loaded(request, events)
    cuda, engine, session = plan.cuda, plan.engine, plan.session
    events.phase("running the plan")
    runs = request["runs"] or [plan.run_of_zeros("max")]
    saved = []
    latencies: Dict[int, float] = {}
    for run in runs:
        execute, outputs = plan.bind(run)
        # A user's samples may be a thousand runs of one size.
        if cuda.allocated in latencies:
            require(execute(), "be run")
            cuda.finish()
        else:
            latency = median_milliseconds(execute, cuda)
            latencies[cuda.allocated] = latency
        saved.append([out.save(f"{run['folder']}/output{i}") for i, out in enumerate(outputs)])
    io, latency = max(latencies.items())
    say(f"[trtfarm] made {len(runs)} runs; the largest takes {latency:.3f} ms")
    events.send(
        Ran(
            event="ran",
            outputs=saved,
            io=io,
            latency_ms=latency,
            activations=activation_bytes(engine),
            weights=weight_bytes(session.trt, engine),
        )
    )
    # The agent samples memory ten times a second, and a small plan is done sooner than that.
    time.sleep(0.25)


def median_milliseconds(run: Callable[[], bool], cuda: Cuda) -> float:
    """Times all but the first run, which compiles and loads kernels."""
    times: List[float] = []
    while len(times) < 2 or (len(times) <= TIMED_RUNS and sum(times[1:]) < TIMING_SECONDS):
        start = time.perf_counter()
        require(run(), "be run")
        cuda.finish()
        times.append(time.perf_counter() - start)
    return 1000 * sorted(times[1:])[(len(times) - 1) // 2]


def activation_bytes(engine: Any) -> int:
    if hasattr(engine, "device_memory_size_v2"):
        return int(engine.device_memory_size_v2)
    return int(engine.device_memory_size)


def weight_bytes(trt: Any, engine: Any) -> Optional[int]:
    """Only the newest engines say what their weights take."""
    if not hasattr(engine, "get_engine_stat"):
        return None
    weights = int(engine.get_engine_stat(trt.EngineStat.TOTAL_WEIGHTS_SIZE))
    # A negative figure means that it does not know.
    return weights if weights >= 0 else None


def own_inputs(trt: Any, engine: Any, is_implicit: bool, corner: str) -> List[Tuple[str, Any, Any]]:
    """Each input's name, shape at a corner of the first profile, and type."""
    end = CORNERS.index(corner)
    inputs = []
    if hasattr(engine, "num_io_tensors") and not is_implicit:
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT:
                shape = engine.get_tensor_shape(name)
                if -1 in tuple(shape):
                    shape = engine.get_tensor_profile_shape(name, 0)[end]
                inputs.append((name, shape, engine.get_tensor_dtype(name)))
        return inputs
    for index in range(engine.num_bindings // engine.num_optimization_profiles):
        if engine.binding_is_input(index):
            shape = engine.get_binding_shape(index)
            if is_implicit:
                shape = (1 if corner == "min" else engine.max_batch_size, *shape)
            elif -1 in tuple(shape):
                shape = engine.get_profile_shape(0, index)[end]
            inputs.append((engine.get_binding_name(index), shape, engine.get_binding_dtype(index)))
    return inputs


def write_zeros(
    inputs: List[Tuple[str, Any, Any]], request: VerifyRequest, corner: str
) -> List[TensorFile]:
    """A file of zeros for each input, in the shape that the user has given it, if any. A shape
    tensor gets its values at that corner."""
    given: Dict[str, Any] = request["shapes"]
    values: Dict[str, Any] = request["values"]
    unknown = sorted(set(given) - {name for name, _, _ in inputs})
    if unknown:
        hint = "Its inputs are: " + ", ".join(name for name, _, _ in inputs) + "."
        raise Failure("bad_shapes", f"the plan has no input named `{unknown[0]}`", hint)
    written = []
    for index, (name, own, dtype) in enumerate(inputs):
        shape = given[name][corner] if name in given else list(own)
        path = f"zeros-{corner}-{index}"
        written.append(TensorFile(name=name, dtype=dtype_name(dtype), shape=shape, path=path))
        with open(path, "wb") as file:
            if name in values:
                array.array(ARRAY_CODES[dtype_name(dtype)], values[name][corner]).tofile(file)
            file.truncate(byte_size(padded(shape, request["multiples"].get(name, [])), dtype))
    return written
