"""The CUDA driver, through ctypes."""

import array
import ctypes
import os
from typing import Any, List, Tuple

from farm_host.channel import Failure


class Cuda:
    """The few driver calls that running a plan needs, on device 0."""

    OUT_OF_MEMORY = 2

    def __init__(self) -> None:
        try:
            self.library = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
        except OSError as error:
            raise Failure("environment", f"the CUDA driver does not load: {error}") from None
        device = ctypes.c_int()
        context = ctypes.c_void_p()
        self.stream = ctypes.c_void_p()
        self.buffers: List[ctypes.c_uint64] = []
        self.held: List[Any] = []
        # The address and the size of each input.
        self.uploads: List[Tuple[int, int]] = []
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
        self.uploads.append((address, len(data)))
        return address

    def hold(self, values: "array.array[int]") -> int:
        """The host address of `values`, which stay there until everything is freed."""
        self.held.append(values)
        return values.buffer_info()[0]

    def download(self, address: int, size: int) -> Any:
        data = ctypes.create_string_buffer(size)
        if size:
            self.call("cuMemcpyDtoH_v2", data, ctypes.c_uint64(address), ctypes.c_size_t(size))
        return data

    def free_all(self) -> None:
        while self.buffers:
            self.call("cuMemFree_v2", self.buffers.pop())
        self.held.clear()
        self.uploads.clear()
        self.allocated = 0

    def finish(self) -> None:
        self.call("cuCtxSynchronize")


class Stopwatch:
    """Times the work that is put on the stream between `start` and `stop`, by the GPU's clock."""

    def __init__(self, cuda: Cuda) -> None:
        self.cuda = cuda
        self.events = [ctypes.c_void_p(), ctypes.c_void_p()]
        for event in self.events:
            cuda.call("cuEventCreate", ctypes.byref(event), 0)

    def start(self) -> None:
        self.cuda.call("cuEventRecord", self.events[0], self.cuda.stream)

    def stop(self) -> None:
        self.cuda.call("cuEventRecord", self.events[1], self.cuda.stream)

    def milliseconds(self) -> float:
        """Waits for that work to end."""
        elapsed = ctypes.c_float()
        self.cuda.call("cuEventSynchronize", self.events[1])
        self.cuda.call("cuEventElapsedTime", ctypes.byref(elapsed), *self.events)
        return elapsed.value
