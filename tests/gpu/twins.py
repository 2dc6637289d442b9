"""Checks `--build-on` on one GPU, which the stand-in NVML shows as a small and a roomy one."""

import contextlib
import os
import shlex
import subprocess
import sys

from builds import MIB, STANDIN, matched, needs
from crowded import HOLD, beside
from site_under_test import until

UUID = "import torch; print(torch.cuda.get_device_properties(0).uuid)"
# A frugal build needs less than a usual one, so the check looks for where it fails.
FREE_MIB = (900, 800, 700, 650, 600)


@contextlib.contextmanager
def agent(site, name, mib, uuid):
    """Only the agent sees the stand-in. TensorRT runs on the real GPU, with the real libraries."""
    folder = site.folder / name
    if not folder.exists():
        (folder / "tmp").mkdir(parents=True)
        library = ["-o", folder / "libnvidia-ml.so.1", STANDIN.with_name("nvml.c")]
        subprocess.check_call(["cc", "-shared", "-fPIC", *library])
        real = shlex.quote(os.environ.get("LD_LIBRARY_PATH", ""))
        python = shlex.quote(site.arguments.python)
        (folder / "python").write_text(f'#!/bin/sh\nLD_LIBRARY_PATH={real} exec {python} "$@"\n')
        (folder / "python").chmod(0o755)
    variables = {
        "LD_LIBRARY_PATH": str(folder),
        "STANDIN_GPUS": f"Twin,{site.target['compute_capability']},{mib},GPU-{uuid}",
        "TMPDIR": str(folder / "tmp"),
        "TRTFARM_HOME": str(folder / "home"),
        "TRTFARM_PYTHON": str(folder / "python"),
        "TRTFARM_TOKEN": site.trtfarm("token create --role agent")["token"],
    }
    command = [site.arguments.trtfarm, "agent", "--name", name]
    environment = {**site.environment, **variables}
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as process:
        try:
            until(name, lambda: name in [it["name"] for it in site.trtfarm("agents")["agents"]])
            yield
        finally:
            process.terminate()


def build_on_a_twin(site):
    needs(not site.is_local and site.has_bindings and not site.is_rtx, "it takes a farm")
    uuid = subprocess.check_output([sys.executable, "-c", UUID]).decode().strip()
    line = "build resnet18.onnx --dim batch=1 --target twin:2g --name small"
    with agent(site, "roomy", 16384, uuid):
        with agent(site, "small", 2048, uuid):
            for free in FREE_MIB:
                with beside(HOLD, free * MIB):
                    alone = site.trtfarm(f"{line} --no-tag --rebuild")["builds"][0]
                if alone["status"] == "failed":
                    break
        site.last_build = alone
        assert alone["diagnosis"], f"it builds in {free} MiB"
        assert "--build-on twin:16g" in alone["diagnosis"]["hints"][-1], alone["diagnosis"]

        request = site.trtfarm(f"{line} --build-on twin:16g --rebuild --no-wait")["request"]

        def has_built():
            build = site.trtfarm(f"request {request}")["builds"][0]
            assert build["status"] != "failed", build["diagnosis"]
            return build["kind"] == "verify"

        until("the twin's build", has_built)
    assert "error" in site.trtfarm("tag history small:latest"), "it was released before it had run"
    with beside(HOLD, free * MIB), agent(site, "small", 2048, uuid):
        site.last_build = build = site.trtfarm(f"wait {request}")["builds"][0]
    description = matched(build)
    assert (build["built_on"]["memory_gib"], build["target"]["memory_gib"]) == (16, 2), build
    fetched = site.trtfarm("fetch small --target twin:2g --out small.plan")
    assert fetched["sha256"] == build["plan"]["sha256"], fetched
    return f"{alone['diagnosis']['cause']} alone in {free} MiB; {description}"


CHECKS = [build_on_a_twin]
