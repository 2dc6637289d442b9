"""Runs the builder script's build and verify against a stand-in for classic TensorRT.

usage: calls.py SURFACE.json

The stand-in has exactly the real module's classes, members and enums, and checks each call's number
of arguments against the real signatures. It computes nothing.
"""

import enum
import json
import os
import re
import sys
import tempfile
import types

sys.path.insert(0, os.path.join(os.path.dirname(os.path.abspath(__file__)), "../../agent/python"))
import builder

# What TensorRT gained in 8.4 and 8.5. Without these, the script must use the older interfaces.
NEWER = ("set_memory_pool_limit", "get_memory_pool_limit", "num_io_tensors", "set_input_shape")


class Recorder:
    def __init__(self):
        self.sent = []

    def send(self, event, **fields):
        self.sent.append(json.loads(json.dumps(dict(fields, event=event))))

    def phase(self, name):
        self.send("phase", name=name)

    def last(self, event):
        return [sent for sent in self.sent if sent["event"] == event][-1]


class Plan(bytes):
    nbytes = property(len)


def takes(signature, count):
    parameters = re.findall(r"\w+: [^:]*?(?=, \w+: |\) ->)", signature)[1:]
    return len([p for p in parameters if " = " not in p]) <= count <= len(parameters)


def make_module(surface, hidden, used):
    trt = types.ModuleType("tensorrt")
    trt.__version__ = "8.5.3.1"
    for name, entry in surface.items():
        setattr(
            trt, name, enum.IntEnum(name, entry["enum"]) if "enum" in entry else type(name, (), {})
        )

    def instance(kind, **values):
        members = {k: v for k, v in surface[kind]["members"].items() if k not in hidden}

        class Instance:
            def __getattr__(self, name):
                if name not in members:
                    raise AttributeError(f"{kind} has no {name}")
                used.add(name)
                value = values.get(name, True)
                if "signatures" not in members[name]:
                    return value

                def call(*arguments):
                    assert any(takes(s, len(arguments)) for s in members[name]["signatures"]), name
                    return value(*arguments) if callable(value) else value

                return call

            def __setattr__(self, name, value):
                assert members[name]["settable"], f"{kind}.{name} cannot be set"
                used.add(name)
                values[name] = value

        return Instance()

    def tensor(name):
        return instance(
            "ITensor", name=name, dtype=trt.DataType.INT32, shape=(-1, 2), is_shape_tensor=False
        )

    def timing_cache(data):
        return instance("ITimingCache", serialize=b"merged") if data != b"bad" else None

    def build(_network, config):
        assert config.int8_calibrator.get_batch(["x"]) and not config.int8_calibrator.get_batch(
            ["x"]
        )
        return Plan(b"plan")

    network = instance(
        "INetworkDefinition",
        num_inputs=1,
        num_outputs=1,
        get_input=tensor("x"),
        get_output=tensor("y"),
    )
    config = instance(
        "IBuilderConfig",
        get_memory_pool_limit=1 << 20,
        get_tactic_sources=7,
        create_timing_cache=timing_cache,
        get_timing_cache=timing_cache(b""),
    )
    context = instance(
        "IExecutionContext",
        active_optimization_profile=0,
        get_tensor_shape=(1, 2),
        get_binding_shape=(1, 2),
    )
    engine = instance(
        "ICudaEngine",
        create_execution_context=context,
        num_io_tensors=2,
        num_bindings=4,
        num_optimization_profiles=2,
        get_tensor_name="xy".__getitem__,
        get_binding_name="xy".__getitem__,
        get_binding_index="xy".index,
        binding_is_input=lambda index: index == 0,
        get_tensor_mode=lambda name: trt.TensorIOMode["INPUT" if name == "x" else "OUTPUT"],
        get_tensor_dtype=trt.DataType.INT32,
        get_binding_dtype=trt.DataType.INT32,
    )
    trt.Builder = lambda _logger: instance(
        "Builder",
        create_network=network,
        create_builder_config=config,
        create_optimization_profile=instance("IOptimizationProfile"),
        build_serialized_network=build,
        num_DLA_cores=2,
    )
    trt.OnnxParser = lambda _network, _logger: instance("OnnxParser")
    trt.Runtime = lambda _logger: instance("Runtime", deserialize_cuda_engine=engine)
    trt.IInt8EntropyCalibrator2.get_algorithm = lambda _: (
        trt.CalibrationAlgoType.ENTROPY_CALIBRATION_2
    )
    return trt


def write(path, data):
    with open(path, "wb") as file:
        file.write(data)


def exercise(surface, hidden):
    used, events, uploads = set(), Recorder(), []
    sys.modules["tensorrt"] = make_module(surface, hidden, used)

    class Driver:
        def __getattr__(self, name):
            return lambda *arguments: uploads.extend(arguments[1:2] if "HtoD" in name else []) or 0

    builder.ctypes.CDLL = lambda _name: Driver()
    index = json.dumps(
        {"cases": [{"inputs": [{"name": "x", "dtype": "int64", "offset": 0, "size": 16}]}]}
    )
    tokens = (5).to_bytes(8, "little") * 2
    write("batches", tokens + index.encode() + len(index).to_bytes(8, "little"))
    for name in ("good", "bad", "input"):
        write(name, name.encode())
    request = {
        "flavor": "tensorrt",
        "version": "8.5.3.1",
        "model": "m.onnx",
        "plan": "plan",
        "compute_capability": None,
        "flags": ["INT8", "FP16"],
        "profiles": [{"x": {"min": [1, 2], "opt": [1, 2], "max": [4, 2]}}] * 2,
        "calibration_cache": None,
        "calibration_data": "batches",
        "timing_caches": ["good", "bad"],
        "timing_cache": "timing",
        "options": {
            "workspace": 1 << 20,
            "no_tf32": True,
            "tactic_sources": {"cudnn": False, "cublas": False, "cublas_lt": True},
            "dla": {"core": 1, "gpu_fallback": True},
        },
        "runs": [
            {
                "profile": profile,
                "folder": ".",
                "inputs": [{"name": "x", "shape": [1, 2], "path": "input"}],
            }
            for profile in (0, 1)
        ],
    }
    builder.build(request, events)
    builder.verify(request, events)

    assert events.last("built")["settings"]["flags"] == ["INT8", "FP16", "GPU_FALLBACK"]
    assert events.last("built")["timing_caches_used"] == 2 and os.path.getsize("timing") == 6
    assert uploads[0] == (5).to_bytes(4, "little") * 2, "64-bit tokens are narrowed"
    assert [outputs[0]["shape"] for outputs in events.last("ran")["outputs"]] == [[1, 2]] * 2
    return used


def main(path):
    with open(path) as file:
        surface = json.load(file)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        newer, older = exercise(surface, ()), exercise(surface, NEWER)
    assert {"execute_async_v3", "set_memory_pool_limit", "combine"} <= newer
    assert {"execute_async_v2", "max_workspace_size"} <= older - newer
    print(
        f"Python {sys.version.split()[0]}: the {len(newer | older)} members used are TensorRT 8.5's"
    )


if __name__ == "__main__":
    main(sys.argv[1])
