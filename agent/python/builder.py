"""Makes trtfarm's TensorRT calls, in a child process of the agent.

usage: builder.py build|verify|refit|benchmark REQUEST.json

With FARM_STAND_BY set to a flavor of TensorRT, it imports that and then waits for the request.

This runs on a Jetson Nano: Python 3.6, and only the standard library.
"""

import os
import sys

# An embedded Python, and one with PYTHONSAFEPATH, does not look beside the script by itself.
sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))

from farm_builder.benchmark import benchmark
from farm_builder.build import build
from farm_builder.protocol import BenchmarkRequest, BuildRequest, RefitRequest, VerifyRequest
from farm_builder.refit import refit
from farm_builder.run import verify
from farm_host.channel import serve
from farm_host.session import stand_by

if __name__ == "__main__":
    if "FARM_STAND_BY" in os.environ:
        stand_by(os.environ["FARM_STAND_BY"], sys.argv[2])
    # TensorRT's objects can crash when they are destroyed out of order, as at interpreter exit.
    os._exit(
        serve(
            {
                "build": (BuildRequest, build),
                "verify": (VerifyRequest, verify),
                "refit": (RefitRequest, refit),
                "benchmark": (BenchmarkRequest, benchmark),
            }
        )
    )
