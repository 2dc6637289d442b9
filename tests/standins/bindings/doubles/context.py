"""An execution context, which runs the model on the stand-in driver's memory.

Each run adds a line to the file STANDIN_RUNS, with its profile and its inputs' shapes. A
profiler is told that each node has taken a millisecond.
"""

import json
import os

from . import host
from .abi import (
    BOOL,
    DIMS,
    DIMS_COPIED_IN_8,
    INT,
    POINTER,
    POINTERS,
    TEXT,
    Played,
    setting,
    virtual,
)
from .callbacks import ALIGNMENT, OutputAllocator, Profiler
from .graph import byte_size
from .host import require


class Context(Played):
    interface = "VExecutionContext"

    def __init__(self, engine):
        super().__init__(engine.logger)
        self.engine, self.addresses, self.allocators = engine, {}, {}
        self.profiler = None
        self.select(0)

    setProfiler, getProfiler = setting("profiler", POINTER)

    def select(self, profile):
        """Each input with an open axis then needs a shape again."""
        self.profile = profile
        self.shapes = {name: self.engine.getTensorShape(name) for name in self.engine.inputs}

    def require_explicit_batch(self, call):
        message = f"{call} is not supported for network created with implicit batch dimension"
        require(not self.engine.max_batch, message)

    def own_binding(self, index):
        profile, name = self.engine.binding(index)
        require(profile == self.profile, f"Binding {index} is not of profile {self.profile}.")
        return name

    def addresses_in(self, bindings):
        first = self.profile * len(self.engine.names)
        return {name: bindings[first + index] for index, name in enumerate(self.engine.names)}

    def run(self, shapes, addresses, allocators, stream):
        host.require_stream(stream)
        inputs = {}
        for name, shape in shapes.items():
            require(-1 not in shape, f"Not all shapes are specified. {name} has none.")
            require(addresses.get(name), f"Address is not set for input tensor {name}.")
            size = byte_size(shape, self.engine.getTensorDataType(name))
            inputs[name] = shape, host.download(addresses[name], size)
        for name, (shape, data) in self.engine.graph.run(inputs).items():
            address, allocator = addresses.get(name), allocators.get(name)
            if allocator:
                # TensorRT asks for more than the output turns out to need.
                address = allocator.reallocate(name, address, len(data) + ALIGNMENT, stream)
                host.require_room(address, len(data) + ALIGNMENT)
                allocator.notify_shape(name, shape)
            require(address, f"Neither address or allocator is set for output tensor {name}.")
            host.upload(address, data)
        for name in self.engine.graph.layer_names() if self.profiler else []:
            Profiler(self.profiler).report(name, 1.0)
        with open(os.environ.get("STANDIN_RUNS", os.devnull), "a") as runs:
            runs.write(json.dumps({"profile": self.profile, "shapes": shapes}) + "\n")
        return True

    @virtual(INT)
    def getOptimizationProfile(self):
        return self.profile

    @virtual(BOOL, INT, POINTER)
    def setOptimizationProfileAsync(self, profile, stream):
        host.require_stream(stream)
        require(0 <= profile < len(self.engine.profiles), f"There is no profile {profile}.")
        self.select(profile)
        return True

    @virtual(BOOL, TEXT, DIMS)
    def setInputShape(self, name, shape):
        self.require_explicit_batch("SetInputShape")
        smallest, _, largest = self.engine.ends(name, self.profile)
        fits = all(low <= size <= high for low, size, high in zip(smallest, shape, largest))
        require(
            fits and len(shape) == len(largest),
            f"Set dimension {shape} for tensor {name} does not satisfy any optimization profiles. "
            f"Valid range for profile {self.profile}: {smallest}..{largest}.",
        )
        self.shapes[name] = shape
        return True

    @virtual(DIMS, TEXT)
    def getTensorShape(self, name):
        if name in self.shapes:
            return self.shapes[name]
        if self.engine.max_batch or name not in self.engine.outputs:
            return self.engine.getTensorShape(name)
        return self.engine.graph.output_shapes(self.shapes)[name]

    @virtual(BOOL, TEXT, POINTER)
    def setTensorAddress(self, name, address):
        self.engine.tensor(name)
        require((address or 0) % ALIGNMENT == 0, f"The address of {name} is not aligned.")
        self.addresses[name] = address
        return True

    @virtual(BOOL, TEXT, POINTER)
    def setOutputAllocator(self, name, allocator):
        require(name in self.engine.outputs, f"{name} is not an output.")
        self.allocators[name] = allocator and OutputAllocator(allocator)
        return True

    @virtual(BOOL, POINTER)
    def enqueueV3(self, stream):
        self.require_explicit_batch("EnqueueV3")
        return self.run(self.shapes, self.addresses, self.allocators, stream)

    @virtual(BOOL, INT, DIMS_COPIED_IN_8)
    def setBindingDimensions(self, index, shape):
        return self.setInputShape(self.own_binding(index), shape)

    @virtual(DIMS, INT)
    def getBindingDimensions(self, index):
        return self.getTensorShape(self.own_binding(index))

    @virtual(BOOL, POINTERS, POINTER)
    def enqueueV2(self, bindings, stream):
        self.require_explicit_batch("EnqueueV2")
        return self.run(self.shapes, self.addresses_in(bindings), {}, stream)

    @virtual(BOOL, POINTERS)
    def executeV2(self, bindings):
        return self.enqueueV2(bindings, None)

    @virtual(BOOL, INT, POINTERS, POINTER)
    def enqueue(self, batch, bindings, stream):
        if not self.engine.max_batch:
            return self.enqueueV2(bindings, stream)
        require(0 < batch <= self.engine.max_batch, f"The engine takes no batch of {batch}.")
        shapes = {name: [batch, *shape] for name, shape in self.shapes.items()}
        return self.run(shapes, self.addresses_in(bindings), {}, stream)

    @virtual(BOOL, INT, POINTERS)
    def execute(self, batch, bindings):
        return self.enqueue(batch, bindings, None)
