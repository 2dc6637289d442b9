"""Stands in for the trtexec of one TensorRT version. ONNX Runtime computes its outputs.

STANDIN_TRTEXEC_VERSION is the four-part version. The GPU is the one in STANDIN_GPUS, or else in
STANDIN_TRTEXEC_GPU, that CUDA_VISIBLE_DEVICES picks. In the folder STANDIN_TRTEXEC_FOLDER, each
build and run adds a line to `calls`, and `fault` says what is to go wrong.
"""

import ctypes
import hashlib
import json
import os
import signal
import sys
import time
from pathlib import Path

import trtexec_export
import trtexec_limits
import trtexec_plan
from trtexec_options import Failure, Options, numbers

VERSION = numbers(os.environ["STANDIN_TRTEXEC_VERSION"])
FOLDER = Path(os.environ["STANDIN_TRTEXEC_FOLDER"])
FAULT = (FOLDER / "fault").read_text() if (FOLDER / "fault").exists() else ""


def say(severity, message):
    stream = sys.stdout if severity in "IV" else sys.stderr
    print(time.strftime("[%m/%d/%Y-%H:%M:%S]"), f"[{severity}]", message, file=stream, flush=True)


def banner(verdict):
    major, minor, patch, build = VERSION
    number = major * (1000 if major < 10 else 10000) + minor * 100 + patch
    name = f"TensorRT.trtexec [TensorRT v{number}]" + f" [b{build}]" * (VERSION >= (10, 4))
    print(f"&&&& {verdict} {name} # trtexec", *sys.argv[1:], flush=True)


def record(kind, **facts):
    with open(FOLDER / "calls", "a") as calls:
        call = {"kind": kind, "arguments": sys.argv[1:], "pid": os.getpid(), **facts}
        call["watchdog"] = trtexec_limits.watchdog()
        calls.write(json.dumps(call) + "\n")


def cuda_failure(text):
    print(f"Cuda failure: {text}", file=sys.stderr, flush=True)
    if VERSION < (10, 0):
        os.kill(os.getpid(), signal.SIGABRT)
    sys.exit(1)


def select_gpu():
    listed = os.environ.get("STANDIN_GPUS") or os.environ.get("STANDIN_TRTEXEC_GPU", "")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
    for index, entry in enumerate(filter(None, listed.split(";"))):
        name, capability, mib, uuid = entry.split(",")[:4]
        if visible in (uuid, str(index)):
            say("I", f"Selected Device: {name}")
            say("I", f"Compute Capability: {capability}")
            say("I", f"Device Global Memory: {mib} MiB")
            return {"name": name, "capability": capability, "mib": int(mib)}
    cuda_failure("no CUDA-capable device is detected")


def load_plugins(options):
    loaded = []
    for path in options.plugins:
        try:
            ctypes.CDLL(path)
            loaded.append(Path(path).name)
        except OSError as error:
            if VERSION >= (8, 6):
                raise Failure(f"Unable to open library: {path} due to {error}") from None
            say("E", f"Could not load plugin library: {path}, due to: {error}")
    return loaded


def parse(path):
    import onnx

    model = onnx.load(path)
    for index, node in enumerate(model.graph.node):
        if not onnx.defs.has(node.op_type, node.domain):
            say(
                "I",
                f"[TRT] No importer registered for op: {node.op_type}. "
                "Attempting to import as plugin.",
            )
            raise Failure(
                f'[TRT] While parsing node number {index} [{node.op_type} -> "{node.output[0]}"]:',
                f"[TRT] --- Begin node ---\n{node}",
                "[TRT] In function importFallbackPluginImporter:\n[8] Plugin not found",
                "Failed to parse onnx file",
            )
    return model


def settle_profiles(model, profiles):
    """The profiles, with 1 for each open axis that they leave out."""
    inputs = {
        value.name: [axis.dim_value or -1 for axis in value.type.tensor_type.shape.dim]
        for value in model.graph.input
    }
    dynamic = {name: sizes for name, sizes in inputs.items() if -1 in sizes}
    if profiles and not dynamic:
        raise Failure("Static model does not take explicit shapes")
    settled = []
    for profile in profiles or [{}]:
        unknown = [name for name in profile if name not in inputs]
        if unknown and VERSION >= (8, 2):
            raise Failure(f'Cannot find input tensor with name "{unknown[0]}" in the network')
        ones = {}
        for name in dynamic.keys() - profile.keys():
            ones[name] = [[abs(size) for size in dynamic[name]]] * 3
            say(
                "W",
                f"Dynamic dimensions required for input: {name}, but no shapes were provided. "
                f"Automatically overriding shape to: {'x'.join(map(str, ones[name][0]))}",
            )
        settled.append({**profile, **ones})
    return settled


def read_timing_cache(path, gpu):
    """The models that were timed before. From 10.1, trtexec takes another GPU's cache too."""
    if not path or not Path(path).exists():
        return []
    cache = json.loads(Path(path).read_text())
    if FAULT == "crash on cache":
        os.kill(os.getpid(), signal.SIGSEGV)
    same_gpu = cache["gpu"] == gpu or VERSION >= (10, 1)
    if tuple(cache["version"]) == VERSION and same_gpu and FAULT != "reject cache":
        return cache["timed"]
    say("E", "[TRT] Timing cache header mismatch:Incoming ITimingCache: UUID = GPU-other")
    return None


def build(options, gpu, plugins):
    cache_path = options.get("--timingCacheFile")
    timed = read_timing_cache(cache_path, gpu)
    record("build", gpu=gpu["name"], timed=timed)
    if FAULT == "hang" or (FAULT.endswith("then hang") and trtexec_limits.watchdog() == "N"):
        time.sleep(600)
    elif FAULT in ("SIGSEGV", "SIGKILL"):
        os.kill(os.getpid(), getattr(signal, FAULT))
    elif FAULT.startswith("exit"):
        sys.exit(int(FAULT.split()[1]))

    model = parse(options.get("--onnx"))
    profiles = settle_profiles(model, options.profiles)
    if "--useDLACore" in options and gpu["capability"] not in ("7.2", "8.7"):
        raise Failure(f"Cannot create DLA engine, {options.get('--useDLACore')} not available")
    if "--calib" in options:
        cache = Path(options.get("--calib"))
        if not cache.exists() or b"EntropyCalibration2" not in cache.read_bytes():
            say("I", "[TRT] Starting Calibration.")
    scratch = trtexec_limits.check_build(FAULT, options, model, profiles)
    # A good build can have errors too.
    say("E", "[TRT] Tactic Device request: 538MB Available: 166MB. Device memory is insufficient")
    activations = 1024 * len(model.graph.node) + scratch
    weights = sum(len(tensor.raw_data) for tensor in model.graph.initializer)
    unit = " bytes" * (VERSION >= (10, 4))
    if VERSION[:2] == (8, 5):
        limit = options.workspace() or gpu["mib"] << 20
        say("I", f"[TRT] Total Activation Memory: {activations + limit}")
    if VERSION >= (8, 2):
        say("I", f"[TRT] Total Activation Memory: {activations}{unit}")
    if VERSION >= (9, 0):
        say("I", f"[TRT] Total Weights Memory: {weights}{unit}")

    graph = model.SerializeToString()
    facts = {"profiles": profiles, "plugins": plugins, "workspace": options.workspace()}
    facts.update(activations=activations, weights=weights)
    plan = trtexec_plan.pack(VERSION, gpu, facts, graph)
    spoilt = {"empty": b"", "garbage": bytes(len(plan)), "truncated": plan[:-1]}
    if "--saveEngine" in options and FAULT != "no plan":
        Path(options.get("--saveEngine")).write_bytes(spoilt.get(FAULT, plan))
    if FAULT == "late failure":
        raise Failure("Engine set up failed")
    # A cache that was rejected is left as it was.
    if cache_path and timed is not None:
        timed = sorted({*timed, hashlib.sha256(graph).hexdigest()})
        Path(cache_path).write_text(json.dumps({"version": VERSION, "gpu": gpu, "timed": timed}))
    return facts, graph


def default_shape(given):
    """With no --shapes, each open axis is 1, whatever the profile allows."""
    shape = [size if isinstance(size, int) else 1 for size in given.shape]
    if shape != given.shape:
        verb = "overriding" if VERSION < (8, 5) else "setting"
        dimensions = "x".join(map(str, shape))
        say(
            "W",
            f"Shape missing for input with dynamic shape: {given.name}"
            f"Automatically {verb} shape to: {dimensions}",
        )
    return shape


def make_inputs(options, session, profile):
    import numpy as np

    shapes = options.shapes(options.get("--shapes"))
    files = options.entries(options.get("--loadInputs"))
    inputs = {}
    for given in session.get_inputs():
        smallest, best, largest = profile.get(given.name, [given.shape] * 3)
        shape = shapes.get(given.name) or default_shape(given)
        if len(shape) != len(best) or not all(
            low <= shape[axis] <= largest[axis] for axis, low in enumerate(smallest)
        ):
            raise Failure(f"[TRT] The shape of {given.name} does not satisfy the profile")
        element = given.type[len("tensor(") : -1]
        own = np.dtype("float32" if element == "float" else element)
        in_plan = np.dtype("int32") if own == np.int64 and VERSION < (9, 0) else own
        values = np.random.default_rng().random(shape)
        if given.name in files:
            raw = Path(files[given.name]).read_bytes()
            if len(raw) != values.size * in_plan.itemsize:
                raise Failure(f"Unexpected file size for input file: {files[given.name]}")
            values = np.frombuffer(raw, in_plan).reshape(shape)
        inputs[given.name] = values.astype(own)
    return inputs


def say_memory(options, facts):
    if (8, 2) <= VERSION < (10, 0):
        mib = facts["weights"] >> 20
        change = f"CPU +0, GPU +{mib}, now: CPU 0, GPU {mib} (MiB)"
        say(
            "I",
            "[TRT] [MemUsageChange] TensorRT-managed allocation in engine deserialization: "
            + change,
        )
    if VERSION >= (10, 0):
        mib = facts["activations"] / (1 << 20)
        say("I", f"Created execution context with device memory size: {mib:g} MiB")
    elif "--verbose" in options:
        say("V", f"[TRT] Allocated activation device memory of size {facts['activations']}")


def spoil(array, factor):
    # Adding 1 keeps infinity from meeting a zero, which would give NaN.
    offset = 1 if factor == float("inf") else 0
    return (array + offset) * factor if array.dtype.kind == "f" else array


def export_times(options, ms):
    """Ten runs of `ms` each, and one layer that takes all of it."""
    copy = 0 if "--noDataTransfers" in options else 0.25
    times = {"h2dMs": copy, "computeMs": ms, "d2hMs": copy / 2}
    spans = [{"startComputeMs": run * ms, "endComputeMs": (run + 1) * ms} for run in range(10)]
    exports = {
        "--exportTimes": [{**times, **span} for span in spans],
        "--exportProfile": [{"count": 10}, {"name": "a + b", "timeMs": 10 * ms, "averageMs": ms}],
        "--exportLayerInfo": {"Layers": ["a + b"]},
    }
    for flag in filter(options.__contains__, exports):
        Path(options.get(flag)).write_text(json.dumps(exports[flag]))


def infer(options, facts, graph):
    import onnxruntime

    if FAULT == "too large to run":
        cuda_failure("out of memory")
    say_memory(options, facts)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 3
    # ONNX Runtime's own INT8 kernels saturate on a CPU without VNNI, and a GPU's do not.
    settings.add_session_config_entry("session.disable_quant_qdq", "1")
    session = onnxruntime.InferenceSession(graph, settings, providers=["CPUExecutionProvider"])
    inputs = make_inputs(options, session, facts["profiles"][int(options.get("--useProfile", 0))])
    started = time.perf_counter()
    values = session.run(None, inputs)
    ms = f"{(time.perf_counter() - started) * 1000:g} ms"
    for label in ("Latency", "GPU Compute Time"):
        percentiles = ", ".join(f"percentile({share}%) = {ms}" for share in (90, 95, 99))
        say("I", f"{label}: min = {ms}, max = {ms}, mean = {ms}, median = {ms}, {percentiles}")
    export_times(options, float(ms.split()[0]))
    factor = {"wrong outputs": -1, "nan": float("nan"), "overflow": float("inf")}.get(FAULT, 1)
    if VERSION >= (11, 0) and "--includeDataTransfers" not in options:
        factor = 0
    if "--exportOutput" in options:
        names = [output.name for output in session.get_outputs()]
        values = [spoil(array, factor) for array in values]
        selects = b"NonZero" in graph or b"NonMaxSuppression" in graph
        export = trtexec_export.text(list(zip(names, values)), VERSION, selects, FAULT)
        Path(options.get("--exportOutput")).write_bytes(export)


def main():
    options = Options(sys.argv[1:], VERSION)
    if "--help" in options:
        print("=== Model Options ===\n  --onnx=<file>               ONNX model")
        sys.exit(0)
    gpu, plugins = select_gpu(), load_plugins(options)
    say("I", "TensorRT version: " + ".".join(map(str, VERSION[:3])))
    if "--loadEngine" in options:
        record("run", gpu=gpu["name"])
        facts, graph = trtexec_plan.unpack(options.get("--loadEngine"), VERSION, gpu)
        if not set(facts["plugins"]) <= set(plugins):
            raise Failure("[TRT] IPluginCreator not found in Plugin Registry")
    else:
        facts, graph = build(options, gpu, plugins)
    if "--buildOnly" not in options and "--skipInference" not in options:
        infer(options, facts, graph)


if __name__ == "__main__":
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    banner("RUNNING")
    try:
        main()
    except Failure as failure:
        for message in failure.args:
            say("E", message)
        banner("FAILED")
        sys.exit(1)
    banner("PASSED")
