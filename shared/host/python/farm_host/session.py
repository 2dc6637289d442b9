"""An imported TensorRT, with its plugins."""

import contextlib
import ctypes
import importlib
import os
import sys
import time
from typing import Any, Iterator, List

from . import installation
from .channel import Error, Events, Failure, require, say


def stand_by(flavor: str, request: str) -> None:
    """Imports TensorRT, which takes no GPU memory, and waits until the file `request` is there."""
    # A session imports it again, and says what is wrong.
    with contextlib.suppress(ImportError):
        importlib.import_module(installation.MODULES[flavor])
    while not os.path.exists(request):
        time.sleep(0.005)


class Session:
    """An imported TensorRT, with its messages going to the log."""

    def __init__(self, flavor: str, expected: str, plugins: List[str], events: Events) -> None:
        """`expected` is the version that trtfarm found when it probed this interpreter."""
        self.events = events
        try:
            trt: Any = importlib.import_module(installation.MODULES[flavor])
        except ImportError as error:
            hint = "Repair it, and restart the agent."
            raise Failure("environment", f"TensorRT does not import: {error}", hint) from None
        # The agent may have the build number from the library's file, which has no call for it.
        version = installation.version(trt, installation.loaded_library(flavor, trt))
        offered = [int(number) for number in expected.split(".")]
        compared = 3 if version[0] in (8, 9) else len(version)
        if version[:compared] != offered[:compared]:
            summary = f"TensorRT is now {'.'.join(map(str, version))}, not {expected}"
            raise Failure("environment", summary, "Restart the agent after an upgrade.")
        self.trt = trt
        self.rtx = flavor == "tensorrt-rtx"
        self.has_implicit_batch = not self.rtx and version[0] < 10
        self.is_logging = True
        record = self.record

        class Logger(trt.ILogger):
            def log(self, severity: Any, message: str) -> None:
                record(int(severity), message)

        self.logger = Logger()
        if hasattr(trt, "init_libnvinfer_plugins"):
            trt.init_libnvinfer_plugins(self.logger, "")
        self.plugins = [self.load_plugin(path) for path in plugins]

    def make_runtime(self) -> Any:
        return self.trt.Runtime(self.logger)

    def load_plan(self, runtime: Any, path: str, offset: int = 0) -> Any:
        """The engine, which needs both `runtime` and this session to stay alive."""
        with open(path, "rb") as file:
            file.seek(offset)
            engine = runtime.deserialize_cuda_engine(file.read())
        require(engine is not None, "be loaded")
        return engine

    def load_plugin(self, path: str) -> Any:
        """Most libraries register their plugins when loaded; newer ones wait to be asked."""
        path = os.path.abspath(path)
        try:
            if sys.platform == "win32" and sys.version_info >= (3, 8):
                # Left to itself, ctypes would not look along PATH for what the plugin links to.
                library = ctypes.CDLL(path, winmode=0)
            else:
                library = ctypes.CDLL(path, mode=ctypes.RTLD_GLOBAL)
        except OSError as error:
            hint = "Compile it for this target's OS, CPU, CUDA and TensorRT."
            raise Failure("environment", f"a plugin does not load: {error}", hint) from None
        if hasattr(library, "getCreators") or hasattr(library, "getPluginCreators"):
            self.trt.get_plugin_registry().load_library(path)
        return library

    @contextlib.contextmanager
    def unlogged(self) -> Iterator[None]:
        """For questions to TensorRT whose errors are answers, and say nothing about the job."""
        self.is_logging = False
        try:
            yield
        finally:
            self.is_logging = True

    def record(self, severity: int, message: str) -> None:
        if severity > 3 or not self.is_logging:
            return
        line = f"[{'FEWI'[severity]}] {message}"
        say(line)
        if severity < 2:
            self.events.send(Error(event="error", text=line[:2000]))
