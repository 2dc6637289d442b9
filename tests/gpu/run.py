#!/usr/bin/env python3
"""Checks trtfarm against any TensorRT on a real GPU, locally and through a farm.

Run it with an interpreter that has torch, torchvision, onnx and onnxruntime, and with nats-server
on PATH. Some checks hold nearly all of the GPU's memory for a few minutes.
"""

import argparse
import contextlib
import glob
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import builds
import crowded
import models
import onnxruntime
import precisions
import speed
import twins
from site_under_test import Site

HERE = Path(__file__).resolve().parent


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trtfarm", type=Path)
    parser.add_argument(
        "--python",
        default=sys.executable,
        help="the interpreter that has TensorRT's bindings (default: this one)",
    )
    parser.add_argument("--trtexec", help="a trtexec of the same TensorRT, to check that too")
    parser.add_argument(
        "--plugin-flags",
        help="what c++ needs to compile a plugin, such as '-I/usr/local/cuda/include -lnvinfer'",
    )
    parser.add_argument("--record", type=Path, help="a folder for what TensorRT and trtexec print")
    parser.add_argument(
        "--only", default="", help="a pattern for the checks to run, such as 'local bindings case'"
    )
    parser.add_argument(
        "--side-by-side",
        action="store_true",
        help="let the builds that need no GPU of their own share it, which is quicker",
    )
    arguments = parser.parse_args()
    arguments.trtfarm = arguments.trtfarm.resolve()
    arguments.record = arguments.record and arguments.record.resolve()
    return arguments


def prepare(folder, arguments):
    """Writes the models and the plugin, and leaves the environment without any farm in it."""
    for name in [name for name in os.environ if name.startswith("TRTFARM_")]:
        del os.environ[name]
    libraries = Path(onnxruntime.__file__).parent / "capi" / "libonnxruntime.so.*"
    os.environ["ORT_DYLIB_PATH"] = glob.glob(str(libraries))[0]
    models.write_all(folder)
    if arguments.plugin_flags:
        compile_plugin = ["c++", "-shared", "-fPIC", "-w", HERE / "plugin.cpp", "-ldl"]
        output = ["-o", folder / "libswap.so"]
        subprocess.check_call([*compile_plugin, *output, *shlex.split(arguments.plugin_flags)])


def run_checks(site, checks, pattern):
    for check in checks:
        if re.search(pattern, f"{site.name} {check.__name__}"):
            site.run(check)


def main():
    arguments = parse_arguments()
    interfaces = ["bindings", "trtexec"] if arguments.trtexec else ["bindings"]
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        prepare(Path(folder), arguments)
        sites = [
            stack.enter_context(Site(place, interface, Path(folder), arguments))
            for place in ("local", "farm")
            for interface in interfaces
        ]
        print(sites[0].target, flush=True)
        for site in sites:
            site.run(builds.one_target, sites[0].target)
        checks = [*builds.CHECKS, *precisions.CHECKS]
        with ThreadPoolExecutor(len(sites) if arguments.side_by_side else 1) as pool:
            list(pool.map(lambda site: run_checks(site, checks, arguments.only), sites))
        for site in sites:
            alone = [*precisions.TIMED_CHECKS, *speed.CHECKS, *crowded.CHECKS, *twins.CHECKS]
            run_checks(site, alone, arguments.only)
    outcomes = [outcome for site in sites for outcome in site.outcomes]
    counts = [outcomes.count(outcome) for outcome in ("ok", "FAIL", "skip")]
    print("{} passed, {} failed, {} skipped".format(*counts))
    return "FAIL" in outcomes


if __name__ == "__main__":
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.exit(main())
