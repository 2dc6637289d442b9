"""The stand-in trtexec's plans: a real header, what the plan is bound to, and the ONNX model."""

import json
from pathlib import Path

from trtexec_options import Failure

HEADER_BYTES = 28


def header(version):
    if version < (8, 6):
        serialization = {(8, 2): 205, (8, 4): 213, (8, 5): 232}.get(version[:2], 0)
        return (b"ptrt" + bytes(4) + bytes([serialization])).ljust(HEADER_BYTES, b"\0")
    return b"ftrt".ljust(HEADER_BYTES - 4, b"\0") + bytes(number & 0xFF for number in version)


def pack(version, gpu, facts, model):
    bound = {**facts, "version": version, "gpu": gpu, "size": len(model)}
    return header(version) + json.dumps(bound).encode() + b"\n" + model


def unpack(path, version, gpu):
    """The plan's facts and its model, if this version can load it on this GPU."""

    def refuse(why):
        return Failure(f"[TRT] {why}", "Engine deserialization failed")

    data = Path(path).read_bytes() if Path(path).exists() else b""
    line, _, model = data[HEADER_BYTES:].partition(b"\n")
    if data[:4] != header(version)[:4] or not line.startswith(b"{"):
        raise refuse("Serialization assertion failed. Magic tag does not match")
    facts = json.loads(line)
    if facts["size"] != len(model):
        raise refuse("Serialization assertion failed. Size in header does not match archive size")
    if tuple(facts["version"]) != version:
        ours, theirs = (".".join(map(str, each)) for each in (version, facts["version"]))
        raise refuse(
            "The engine plan file is not compatible with this version of TensorRT, "
            f"expecting library version {ours} got {theirs}, please rebuild."
        )
    # As the real one does, it lets another model of the same capability try.
    if facts["gpu"]["capability"] != gpu["capability"]:
        raise refuse(
            "The engine plan file is generated on an incompatible device, expecting compute "
            f"{gpu['capability']} got compute {facts['gpu']['capability']}, please rebuild."
        )
    return facts, model
