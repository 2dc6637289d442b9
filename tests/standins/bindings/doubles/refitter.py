"""Refitting. With STANDIN_STALE set, it reports success and leaves the weights as they were."""

import ctypes
import os

from .abi import BOOL, INT, POINTERS, TEXT, Played, Type, lasting, virtual
from .graph import Graph, ask
from .host import require


class Weights(ctypes.Structure):
    _fields_ = (("type", ctypes.c_int32), ("values", ctypes.c_void_p), ("count", ctypes.c_int64))


# Only FP32 weights are played.
WEIGHTS = Type(Weights, lambda it: ctypes.string_at(it.values, 4 * it.count), None, None)


class Refitter(Played):
    interface = "VRefitter"

    def __init__(self, logger, engine):
        super().__init__(logger)
        self.engine, self.given = engine, {}
        is_refittable = "REFIT" in engine.facts["flags"]
        self.weights = ask("weights", engine.graph.model) if is_refittable else {}

    @virtual(INT, INT, POINTERS)
    def getAllWeights(self, room, names):
        for index, name in zip(range(room), self.weights):
            names[index] = lasting(name.encode())
        return len(self.weights)

    @virtual(INT, INT, POINTERS)
    def getMissingWeights(self, _room, _names):
        return 0

    @virtual(BOOL, TEXT, WEIGHTS)
    def setNamedWeights(self, name, values):
        require(len(self.weights.get(name, b"")) == len(values), f"{name} cannot be refitted.")
        self.given[name] = values
        return True

    @virtual(BOOL)
    def refitCudaEngine(self):
        if not os.environ.get("STANDIN_STALE"):
            self.engine.graph = Graph(ask("with_weights", self.engine.graph.model, self.given))
        return True


class ParserRefitter(Played):
    interface = "IParserRefitter"

    def __init__(self, logger, refitter):
        super().__init__(logger)
        self.refitter = refitter

    @virtual(BOOL, TEXT)
    def refitFromFile(self, path):
        weights = ask("weights", ask("load", path))
        return all(self.refitter.setNamedWeights(*weight) for weight in weights.items())
