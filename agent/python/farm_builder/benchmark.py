"""Times a plan as trtexec does: by CUDA's events, with the next run queued behind each."""

import collections
import ctypes
import math
import time
from typing import Any, Callable, Dict, List, Optional, Tuple

from farm_host.channel import Events, require, say

from .cuda import Cuda, Stopwatch
from .protocol import Benchmarked, BenchmarkRequest, Layer, Timed
from .run import Loaded

WARM_UP_SECONDS = 0.2
TIMING_SECONDS = 1.5
PROFILING_SECONDS = 1.0
LEAST_RUNS = 10
COPIES = 20
LAYER_INFORMATION = "layers.json"

Execute = Callable[[], bool]


def benchmark(request: BenchmarkRequest, events: Events) -> None:
    plan = Loaded(request, events)
    cuda = plan.cuda
    events.phase("timing the plan")
    runs = request["runs"] or [plan.run_of_zeros(corner) for corner in request["corners"]]
    timed = []
    for run in runs:
        execute, outputs = plan.bind(run)
        # The first run compiles and loads kernels.
        require(execute(), "be run")
        cuda.finish()
        repeat(execute, cuda, WARM_UP_SECONDS, 1)
        started = time.perf_counter()
        times = repeat(execute, cuda, TIMING_SECONDS, LEAST_RUNS)
        seconds = time.perf_counter() - started
        say(f"[trtfarm] {len(times)} runs, with a median of {percentile(times, 50):.3f} ms")
        downloads = [(output.address, output.size()) for output in outputs]
        timed.append(
            Timed(
                shapes={tensor["name"]: tensor["shape"] for tensor in run["inputs"]},
                median_ms=percentile(times, 50),
                p99_ms=percentile(times, 99),
                runs_per_second=len(times) / seconds,
                copy_out_ms=copy_milliseconds(cuda, downloads, to_gpu=False),
                copy_in_ms=copy_milliseconds(cuda, cuda.uploads, to_gpu=True),
            )
        )
    layers: List[Layer] = []
    information = None
    # A context that has a profiler runs more slowly, so this comes last.
    if request["profiled_run"] is not None:
        events.phase("timing the layers")
        execute, _ = plan.bind(runs[request["profiled_run"]])
        layers = time_layers(plan.session.trt, plan, execute)
        information = write_layer_information(plan)
    events.send(
        Benchmarked(event="benchmarked", runs=timed, layers=layers, layer_information=information)
    )


def percentile(times: List[float], percent: float) -> float:
    return sorted(times)[math.ceil(len(times) * percent / 100) - 1]


def repeat(execute: Execute, cuda: Cuda, seconds: float, least: int) -> List[float]:
    """The GPU's time for each run. Two are in flight, so that it never waits for this process."""
    watches = [Stopwatch(cuda), Stopwatch(cuda)]
    times = []
    count = 0
    deadline = time.perf_counter() + seconds
    while count < least or time.perf_counter() < deadline:
        watch = watches[count % 2]
        watch.start()
        require(execute(), "be run")
        watch.stop()
        if count > 0:
            times.append(watches[(count - 1) % 2].milliseconds())
        count += 1
    return [*times, watches[(count - 1) % 2].milliseconds()]


def copy_milliseconds(cuda: Cuda, buffers: List[Tuple[int, int]], to_gpu: bool) -> float:
    """The median time to copy all of `buffers` from or to page-locked host memory."""
    host = ctypes.c_void_p()
    largest = max([1, *(size for _, size in buffers)])
    cuda.call("cuMemAllocHost_v2", ctypes.byref(host), ctypes.c_size_t(largest))
    ctypes.memset(host, 0, largest)
    watch = Stopwatch(cuda)
    times = []
    for _ in range(COPIES):
        watch.start()
        for address, size in buffers:
            device, count = ctypes.c_uint64(address), ctypes.c_size_t(size)
            if to_gpu:
                cuda.call("cuMemcpyHtoDAsync_v2", device, host, count, cuda.stream)
            else:
                cuda.call("cuMemcpyDtoHAsync_v2", host, device, count, cuda.stream)
        watch.stop()
        times.append(watch.milliseconds())
    cuda.call("cuMemFreeHost", host)
    return percentile(times, 50)


def time_layers(trt: Any, plan: Loaded, execute: Execute) -> List[Layer]:
    reported: List[Tuple[str, float]] = []

    class Profiler(trt.IProfiler):
        def report_layer_time(self, name: str, milliseconds: float) -> None:
            reported.append((name, milliseconds))

    plan.context.profiler = plan.profiler = Profiler()
    times: Dict[str, List[float]] = collections.OrderedDict()
    count = 0
    deadline = time.perf_counter() + PROFILING_SECONDS
    while count < LEAST_RUNS or time.perf_counter() < deadline:
        require(execute(), "be run")
        plan.cuda.finish()
        count += 1
        # A layer in a loop is reported once for each turn.
        of_run: Dict[str, float] = collections.OrderedDict()
        for name, milliseconds in reported:
            of_run[name] = of_run.get(name, 0.0) + milliseconds
        reported.clear()
        for name, milliseconds in of_run.items():
            times.setdefault(name, []).append(milliseconds)
    return [
        Layer(
            name=name,
            median_ms=percentile(each, 50),
            spread_ms=percentile(each, 75) - percentile(each, 25),
        )
        for name, each in times.items()
    ]


def write_layer_information(plan: Loaded) -> Optional[str]:
    """The engine's own account of its layers, which TensorRT has from 8.2."""
    if not hasattr(plan.engine, "create_engine_inspector"):
        return None
    inspector: Any = plan.engine.create_engine_inspector()
    # Without a context, it has no types for a plan with dynamic shapes.
    inspector.execution_context = plan.context
    text = inspector.get_engine_information(plan.session.trt.LayerInformationFormat.JSON)
    with open(LAYER_INFORMATION, "w", encoding="utf-8") as file:
        file.write(text)
    return LAYER_INFORMATION
