"""Finds ONNX Runtime in this interpreter, and converts a model to FP16 with its library.

usage: onnx_tools.py locate|convert REQUEST.json

Like builder.py, it appends its result as a line of JSON to the file that the request names.
"""

import glob
import importlib
import importlib.util
import json
import os
import sys
from typing import Any, Dict

Json = Dict[str, Any]


def locate(_request: Json) -> Json:
    """Imports nothing, because that takes a second."""
    runtime, onnx = (importlib.util.find_spec(name) for name in ("onnxruntime", "onnx"))
    libraries = []
    if runtime and runtime.origin:
        folder = glob.escape(os.path.join(os.path.dirname(runtime.origin), "capi"))
        for name in ("libonnxruntime.so.*", "onnxruntime.dll"):
            libraries += glob.glob(os.path.join(folder, name))
    library = libraries[0] if libraries else None
    return {"event": "located", "library": library, "converts": bool(runtime and onnx)}


def convert(request: Json) -> Json:
    onnx = importlib.import_module("onnx")
    runtime = importlib.import_module("onnxruntime")
    float16 = importlib.import_module("onnxruntime.transformers.float16")
    graphs = importlib.import_module("onnxruntime.transformers.onnx_model")

    # Inputs and outputs stay FP32, as they do with classic TensorRT's FP16 flag.
    model = float16.convert_float_to_float16(request["model"], keep_io_types=True)
    # The converter appends its casts, and TensorRT wants each node after its inputs.
    graphs.OnnxModel(model).topological_sort()
    path = request["converted"]
    onnx.save(model, path, save_as_external_data=True, location=path + ".data")
    return {"event": "converted", "library": f"onnxruntime {runtime.__version__}"}


def main() -> None:
    with open(sys.argv[2], encoding="utf-8") as file:
        request = json.load(file)
    result = {"locate": locate, "convert": convert}[sys.argv[1]](request)
    with open(request["events"], "a", encoding="ascii") as file:
        file.write(json.dumps(result) + "\n")


if __name__ == "__main__":
    main()
