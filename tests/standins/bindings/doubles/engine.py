"""The runtime, and the engines that it loads."""

import ctypes
import json

import tensorrt_bindings as trt

from . import host, plan
from .abi import BOOL, DIMS, INT, OBJECT, POINTER, SIZE, TEXT, Played, enum, setting, virtual
from .context import Context
from .graph import Graph
from .host import require
from .memory import HostMemory


class Runtime(Played):
    interface = "VRuntime"

    def __init__(self, logger):
        super().__init__(logger)
        self.gpu, self.dla_core, self.is_host_code_allowed = host.gpu(), 0, False

    setDLACore, getDLACore = setting("dla_core", INT)
    setEngineHostCodeAllowed, getEngineHostCodeAllowed = setting("is_host_code_allowed", BOOL)

    @virtual(OBJECT, POINTER, SIZE)
    def deserializeCudaEngine(self, address, size):
        facts, model = plan.unpack(ctypes.string_at(address, size), self.is_host_code_allowed)
        return Engine(self.logger, facts, Graph(model))


class Inspector(Played):
    interface = "VEngineInspector"

    def __init__(self, engine):
        super().__init__(engine.logger)
        self.engine, self.context = engine, None

    @virtual(BOOL, OBJECT)
    def setExecutionContext(self, context):
        self.context = context
        return True

    @virtual(OBJECT)
    def getExecutionContext(self):
        return self.context

    @virtual(TEXT, INT)
    def getEngineInformation(self, _format):
        return json.dumps({"Layers": self.engine.graph.layer_names()})


class Engine(Played):
    """With an implicit batch, the shapes that it reports lack the model's first axis."""

    interface = "VCudaEngine"

    def __init__(self, logger, facts, graph):
        super().__init__(logger)
        self.facts, self.graph = facts, graph
        self.profiles, self.max_batch = facts["profiles"] or [{}], facts["max_batch"]
        self.inputs = [tensor["name"] for tensor in graph.inputs]
        self.outputs = [tensor["name"] for tensor in graph.outputs]
        self.names = self.inputs + self.outputs
        self.tensors = {tensor["name"]: tensor for tensor in graph.inputs + graph.outputs}
        for name, dtype in facts.get("io_types", {}).items():
            self.tensors[name]["dtype"] = dtype

    def tensor(self, name):
        require(name in self.tensors, f"Given invalid tensor name: {name}")
        return self.tensors[name]

    def ends(self, name, profile):
        """An input's smallest, best and largest shape."""
        require(name in self.inputs, f"{name} is not an input.")
        require(0 <= profile < len(self.profiles), f"There is no profile {profile}.")
        return self.profiles[profile].get(name, [self.getTensorShape(name)] * 3)

    def binding(self, index):
        """The profile and the tensor's name of a binding. Each profile has bindings of its own."""
        require(0 <= index < self.getNbBindings(), f"There is no binding {index}.")
        profile, position = divmod(index, len(self.names))
        return profile, self.names[position]

    @virtual(OBJECT)
    def createExecutionContext(self):
        return Context(self)

    @virtual(OBJECT)
    def createEngineInspector(self):
        return Inspector(self)

    @virtual(OBJECT)
    def serialize(self):
        return HostMemory(self.logger, plan.pack(self.facts, self.graph.model))

    @virtual(INT)
    def getNbOptimizationProfiles(self):
        return len(self.profiles)

    @virtual(SIZE)
    def getDeviceMemorySize(self):
        return self.facts["activations"]

    getDeviceMemorySizeV2 = getDeviceMemorySize

    @virtual(SIZE, INT)
    def getEngineStat(self, stat):
        return self.graph.weights_size if stat == int(trt.EngineStat.TOTAL_WEIGHTS_SIZE) else -1

    @virtual(BOOL)
    def hasImplicitBatchDimension(self):
        return self.max_batch is not None

    @virtual(INT)
    def getMaxBatchSize(self):
        return self.max_batch or 1

    @virtual(INT)
    def getNbIOTensors(self):
        return len(self.names)

    @virtual(TEXT, INT)
    def getIOTensorName(self, index):
        return self.names[index]

    @virtual(enum(trt.TensorIOMode), TEXT)
    def getTensorIOMode(self, name):
        if name not in self.names:
            return "NONE"
        return "INPUT" if name in self.inputs else "OUTPUT"

    @virtual(enum(trt.DataType), TEXT)
    def getTensorDataType(self, name):
        return self.tensor(name)["dtype"]

    @virtual(DIMS, TEXT)
    def getTensorShape(self, name):
        shape = self.tensor(name)["shape"]
        return shape[1:] if self.max_batch else shape

    @virtual(BOOL, TEXT)
    def isShapeInferenceIO(self, _name):
        return False

    @virtual(DIMS, TEXT, INT, INT)
    def getProfileShape(self, name, profile, selector):
        return self.ends(name, profile)[selector]

    @virtual(INT)
    def getNbBindings(self):
        return len(self.names) * len(self.profiles)

    @virtual(INT, TEXT)
    def getBindingIndex(self, name):
        return self.names.index(name) if name in self.names else -1

    @virtual(TEXT, INT)
    def getBindingName(self, index):
        profile, name = self.binding(index)
        return f"{name} [profile {profile}]" if profile else name

    @virtual(BOOL, INT)
    def bindingIsInput(self, index):
        return self.binding(index)[1] in self.inputs

    @virtual(enum(trt.DataType), INT)
    def getBindingDataType(self, index):
        return self.getTensorDataType(self.binding(index)[1])

    @virtual(DIMS, INT)
    def getBindingDimensions(self, index):
        return self.getTensorShape(self.binding(index)[1])

    @virtual(DIMS, INT, INT, INT)
    def getProfileDimensions(self, index, profile, selector):
        return self.ends(self.binding(index)[1], profile)[selector]
