"""The ways in which a GPU's limits fail the stand-in trtexec, in TensorRT's own messages."""

import math
import os
from pathlib import Path

from trtexec_options import Failure

NO_IMPLEMENTATION = (
    "[TRT] 10: [optimizer.cpp::computeCosts::2011] Error Code 10: Internal Error "
    "(Could not find any implementation for node {}.)"
)
CLOSING = ("Engine could not be created from network", "Engine set up failed")


def watchdog():
    """Y or N, on a Jetson."""
    switch = os.environ.get("STANDIN_WATCHDOG")
    return switch and Path(switch).read_text().strip()


def largest_input(model, profiles):
    first = model.graph.input[0]
    fixed = [axis.dim_value for axis in first.type.tensor_type.shape.dim]
    return profiles[0].get(first.name, [fixed])[-1]


def check_build(fault, options, model, profiles):
    """Fails as `fault` says, or returns the activation memory that it adds."""
    node = model.graph.node[-1].name
    if fault.startswith("slow tactic") and watchdog() == "Y":
        raise Failure(
            "[TRT] 1: [hardwareContext.cpp::configure::92] Error Code 1: Cuda Runtime "
            "(the launch timed out and was terminated)",
            f"[TRT] GPU error during getBestTactic: {node} : "
            "the launch timed out and was terminated",
            NO_IMPLEMENTATION.format(node),
            *CLOSING,
        )
    has_cudnn = "-CUDNN" not in options.get("--tacticSources", "")
    if fault == "full" or (fault == "full with cudnn" and has_cudnn):
        raise Failure(
            "[TRT] 1: [defaultAllocator.cpp::allocate::20] Error Code 1: Cuda Runtime "
            "(out of memory)",
            NO_IMPLEMENTATION.format(node),
            *CLOSING,
        )
    # Its one tactic takes this many bytes of scratch space for each element of the input.
    if fault.startswith("scratch "):
        needed = int(fault.split()[1]) * math.prod(largest_input(model, profiles))
        limit = options.workspace()
        if limit is not None and limit < needed:
            raise Failure(
                "[TRT] 4: [optimizer.cpp::computeCosts::3635] Error Code 4: Internal Error "
                f"(Could not find any implementation for node {{ForeignNode[{node}]}} due to "
                "insufficient workspace. See verbose log for requested sizes.)",
                *CLOSING,
            )
        return needed
    if fault.startswith("memory for each sample "):
        return int(fault.split()[-1]) * largest_input(model, profiles)[0]
    return 0
