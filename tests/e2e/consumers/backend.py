"""A model for Triton's Python backend, which takes the TensorRT backend's place.

It runs the plan's ONNX model, and notes the shapes of each batch that Triton has put together.
"""

import json
from pathlib import Path

import onnxruntime
import triton_python_backend_utils as triton

onnxruntime.disable_telemetry_events()


class TritonPythonModel:
    def initialize(self, arguments):
        self.folder = Path(arguments["model_repository"])
        self.session = onnxruntime.InferenceSession(str(self.folder / "model.onnx"))

    def execute(self, requests):
        feeds = [{it.name(): it.as_numpy() for it in request.inputs()} for request in requests]
        shapes = [next(iter(feed.values())).shape for feed in feeds]
        with open(self.folder / "batches", "a") as batches:
            print(json.dumps(shapes), file=batches)
        return [self.answer(feed) for feed in feeds]

    def answer(self, feed):
        names = [output.name for output in self.session.get_outputs()]
        outputs = map(triton.Tensor, names, self.session.run(None, feed))
        return triton.InferenceResponse(list(outputs))
