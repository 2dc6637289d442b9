"""Calls the objects that a script gives to TensorRT, through the C++ side of NVIDIA's bindings."""

import ctypes
from ctypes import c_char_p, c_int32, c_size_t, c_void_p

import tensorrt_bindings as trt

from .abi import BOOL, INT, POINTER, POINTERS, SLOTS, VOID, Dims, enum
from .host import MAJOR

ALIGNMENT = 256


def c_text(text):
    return c_char_p(None if text is None else text.encode())


class Foreign:
    """A C++ object. `interface` names its class in the headers."""

    interface = None

    def __init__(self, address):
        self.address = address

    def call(self, method, result, *arguments):
        table = ctypes.cast(self.address, ctypes.POINTER(POINTERS.ctype))[0]
        prototype = ctypes.CFUNCTYPE(result.ctype, c_void_p, *map(type, arguments))
        return prototype(table[SLOTS[f"{self.interface}.{method}"]])(self.address, *arguments)


class Logger(Foreign):
    interface = "ILogger"

    def error(self, message):
        self.call("log", VOID, c_int32(int(trt.ILogger.Severity.ERROR)), c_text(message))

    def info(self, message):
        self.call("log", VOID, c_int32(int(trt.ILogger.Severity.INFO)), c_text(message))


class Monitor(Foreign):
    interface = "IProgressMonitor"

    def run_phase(self, name):
        """Reports a phase of one step, and returns whether the build may go on."""
        self.call("phaseStart", VOID, c_text(name), c_text(None), c_int32(1))
        goes_on = self.call("stepComplete", BOOL, c_text(name), c_int32(0))
        self.call("phaseFinish", VOID, c_text(name))
        return goes_on


class Profiler(Foreign):
    interface = "IProfiler"

    def report(self, name, milliseconds):
        self.call("reportLayerTime", VOID, c_text(name), ctypes.c_float(milliseconds))


class Calibrator(Foreign):
    interface = "IInt8Calibrator"

    def algorithm(self):
        return enum(trt.CalibrationAlgoType).to_python(self.call("getAlgorithm", INT))

    def batch_size(self):
        return self.call("getBatchSize", INT)

    def next_batch(self, names):
        """The address of each named input, or None after the last batch."""
        addresses = (c_void_p * len(names))()
        texts = (c_char_p * len(names))(*map(c_text, names))
        has_batch = self.call("getBatch", BOOL, addresses, texts, c_int32(len(names)))
        return list(addresses) if has_batch else None

    def read_cache(self):
        size = c_size_t()
        address = self.call("readCalibrationCache", POINTER, ctypes.pointer(size))
        return ctypes.string_at(address, size.value) if address else b""

    def write_cache(self, cache):
        self.call("writeCalibrationCache", VOID, c_char_p(cache), c_size_t(len(cache)))


class OutputAllocator(Foreign):
    interface = "IOutputAllocator"

    def reallocate(self, name, current, size, stream):
        arguments = c_text(name), c_void_p(current), c_size_t(size), c_size_t(ALIGNMENT)
        if MAJOR < 10:
            return self.call("reallocateOutput", POINTER, *arguments)
        return self.call("reallocateOutputAsync", POINTER, *arguments, c_void_p(stream))

    def notify_shape(self, name, shape):
        self.call("notifyShape", VOID, c_text(name), ctypes.pointer(Dims.of(shape)))
