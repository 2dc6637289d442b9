"""Tries on the real classic module all that works with no GPU, and writes down its API.

usage: real_module.py SURFACE.json
"""

import json
import os
import sys
import tempfile

import tensorrt as trt
from calls import Recorder, builder


def surface():
    """Every public class and enum with its members, and each method's signatures."""
    found = {}
    for name in dir(trt):
        thing = getattr(trt, name)
        if hasattr(thing, "__members__"):
            found[name] = {"enum": {key: int(value) for key, value in thing.__members__.items()}}
        elif isinstance(thing, type):
            members = {key: getattr(thing, key) for key in dir(thing) if key[0] != "_"}
            found[name] = {"members": {key: describe(member) for key, member in members.items()}}
    return found


def describe(member):
    if isinstance(member, property):
        return {"settable": member.fset is not None}
    lines = (getattr(member, "__doc__", None) or "").splitlines()
    return {"signatures": [line for line in lines if "(self" in line and "->" in line]}


def main(path):
    events = Recorder()
    builder.probe({}, events)
    assert events.last("found")["version"] == trt.__version__, events.sent

    request = {"flavor": "tensorrt", "version": trt.__version__, "options": {}}
    session = builder.Session(request, events)
    session.logger.log(trt.ILogger.Severity.ERROR, "a message")
    assert events.last("error")["text"] == "[E] a message"

    with tempfile.NamedTemporaryFile() as cache:
        cache.write(b"TRT-8503-MinMaxCalibration\r\nx: 3c010a14\r\n")
        cache.flush()
        calibrator = builder.make_calibrator(trt, [], {"calibration_cache": cache.name})
    assert builder.enum_name(calibrator.get_algorithm()) == "MINMAX_CALIBRATION"

    class NoMemory:
        def allocate(self, _size):
            return 0

    output = builder.Output("y", trt.float16, trt.Dims([-1, 4]), NoMemory())
    output.make_allocator(trt).notify_shape("y", trt.Dims([3, 4]))
    assert builder.byte_size(output.shape, output.dtype) == 24

    with open(path, "w") as file:
        json.dump(surface(), file)
    print("the real module takes the script's logger, calibrator and allocator", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
    os._exit(0)
