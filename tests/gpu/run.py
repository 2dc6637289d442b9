#!/usr/bin/env python3
"""Checks trtfarm on a real GPU.

usage: run.py TRTFARM

Run it with an interpreter that has TensorRT, torch, torchvision, onnx and onnxruntime, and with
nats-server on PATH. For some seconds it holds nearly all of the GPU's memory.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import models
import numpy as np
import onnx

sys.path.append(str(Path(__file__).resolve().parents[1] / "setup"))
import fill_graphs

TRTFARM = str(Path(sys.argv[1]).resolve())
STANDIN = Path(__file__).resolve().parents[1] / "standins" / "python"
SHAPES = {
    "resnet18": "--dim batch=1..8",
    "squeezenet1_1": "--dim batch=1..8",
    "encoder": "--dim batch=1..8 --dim length=8..128",
    "detector": "",
}
HOLD = """
import sys, torch
torch.zeros(1, device="cuda")
held = torch.empty(torch.cuda.mem_get_info()[0] - (1536 << 20), dtype=torch.uint8, device="cuda")
print("holding", flush=True)
sys.stdin.read()
"""
results = []


def trtfarm(line, **variables):
    command = [TRTFARM, *line.split(), "--json"]
    done = subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True)
    return json.loads(done.stdout)


def build(line, **variables):
    answer = trtfarm(f"build {line} --target local", **variables)
    return answer["builds"][0] if "builds" in answer else answer


def check(name, passed, subject, **variables):
    results.append(bool(passed))
    print(f"{'ok  ' if passed else 'FAIL'} {name:36} {summary(subject)}", flush=True)
    if not passed:
        log = trtfarm(f"logs {subject['job']}", **variables)["log"] if "job" in subject else ""
        print(json.dumps(subject.get("diagnosis") or subject)[:900], log[-900:], sep="\n")


def summary(subject):
    if subject.get("diagnosis"):
        return f"{subject['diagnosis']['cause']}: {subject['diagnosis']['summary']}"
    if not subject.get("measured"):
        return subject.get("reason", "")
    measured = subject["measured"]
    peaks = (subject["build_memory"], measured["run_memory"])
    mib = ["/".join(str((peak[kind] or 0) >> 20) for kind in ("device", "host")) for peak in peaks]
    return (
        f"error {measured['error'] or 0:.1e}  {measured['latency_ms']:.2f} ms  "
        f"plan {subject['plan']['size'] / 2**20:.1f} MiB  GPU/host MiB: build {mib[0]} run {mib[1]}"
    )


def matched(subject):
    return subject.get("verification") == "matched" and subject["measured"]["run_memory"]["device"]


def failed(subject, cause):
    return (subject.get("diagnosis") or {}).get("cause") == cause and subject["plan"] is None


def each_model(where, **variables):
    for model, shapes in SHAPES.items():
        for precision in ("fp32", "fp16"):
            line = f"{model}.onnx {shapes} --precision {precision} --require matched --out plans"
            subject = build(line, **variables)
            check(f"{where} {model} {precision}", matched(subject), subject, **variables)


def other_checks():
    plain = "resnet18.onnx --dim batch=1..8"
    full, half = build(f"{plain} --out plans"), build(f"{plain} --precision fp16")
    check("fp16 is half the size", half["plan"]["size"] < 0.6 * full["plan"]["size"], half)
    loaded = trtfarm(f"inspect {full['plan']['path']}")
    check("inspect loads the plan", loaded.get("loads_here"), loaded)
    fetched = trtfarm("fetch resnet18 --out fetched.plan")
    check("fetch finds this GPU's plan", fetched.get("sha256") == half["plan"]["sha256"], fetched)

    Path("cut.plan").write_bytes(Path("fetched.plan").read_bytes()[:-4096])
    whole, cut = (trtfarm(f"import {it}.plan -t local")["builds"][0] for it in ("fetched", "cut"))
    check("an imported plan is run", whole["verification"] == "ran", whole)
    check("one that is cut short is not", cut["status"] == "failed", cut)

    np.savez("inputs.npz", images=np.random.default_rng(0).random((3, 3, 224, 224)))
    own = build(f"{plain} --inputs inputs.npz")
    check(
        "own inputs verify the stored plan",
        matched(own) and own["manifest"] == full["manifest"],
        own,
    )
    several = build("resnet18.onnx --profile batch=1 --profile batch=4..8")
    check("two profiles", matched(several), several)


def faults():
    Path("fault").write_text(f"model {Path('resnet18_other.onnx').resolve()}")
    standin = {
        "TRTFARM_PYTHON": str(STANDIN),
        "STANDIN_PYTHON": sys.executable,
        "STANDIN_FOLDER": os.getcwd(),
    }
    wrong = build("resnet18.onnx --dim batch=2", **standin)
    check("wrong weights are caught", failed(wrong, "wrong_outputs"), wrong)

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD], **pipes) as holder:
        assert holder.stdout.readline(), "could not fill the GPU"
        small, large = build("wide.onnx --dim batch=1"), build("wide.onnx --dim batch=1..16")
        onnx.save(fill_graphs.filled(fill_graphs.GRAPHS / "detector.graph.xz"), "large.onnx")
        found = build("large.onnx --shape images=1x3x768x1280 --max-batch auto")
    search = found.get("batch_search") or {}
    trials = [(each["batch"], each["fits"], each["cause"]) for each in search.get("trials", [])]
    check("the search ends in a plan that runs", matched(found) and len(trials) <= 4, found)
    print(f"     largest {search.get('max_batch')}, limit {search.get('limit')}, trials {trials}")
    check("a plan that fits 1.5 GiB runs", matched(small), small)
    was_built = "job" in large and "[trtfarm] built" in trtfarm(f"logs {large['job']}")["log"]
    check(
        "one too large to run is caught", was_built and failed(large, "out_of_device_memory"), large
    )


@contextlib.contextmanager
def running(line, **variables):
    process = subprocess.Popen(
        [TRTFARM, *line.split()], env={**os.environ, **variables}, stderr=subprocess.DEVNULL
    )
    try:
        yield
    finally:
        process.terminate()
        process.wait()


def until(what, condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.2)


def through_a_farm():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    token = Path("coordinator/admin.token")
    with running(f"serve --listen {address}", TRTFARM_HOME="coordinator"):
        until("the coordinator", token.exists)
        farm = {"TRTFARM_URL": f"http://{address}", "TRTFARM_TOKEN": token.read_text()}
        agent_token = trtfarm("token create --role agent", **farm)["token"]
        with running(f"agent --token {agent_token}", TRTFARM_HOME="agent", **farm):
            until("the agent", lambda: trtfarm("agents", **farm)["agents"])
            each_model("farm", **farm)


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in [name for name in os.environ if name.startswith("TRTFARM_")]:
            del os.environ[name]
        os.environ.update(TRTFARM_HOME=f"{folder}/home", TRTFARM_PYTHON=sys.executable)
        probe = trtfarm("probe")
        print(
            json.dumps({name: probe[name] for name in ("gpus", "warnings")}),
            probe["targets"][0]["id"],
        )
        models.write_all(Path(folder))
        each_model("local")
        other_checks()
        faults()
        through_a_farm()
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
