"""Fills a farm through its API, with played agents for a dozen GPUs that the tests lack."""

import hashlib
import json
import struct
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from reader import TOKEN, URL

MIB = 1 << 20
COMMIT = "4f2a9c1be07d53a8c6e1f0b29d7a4e5c8b3f6a10"


def call(route, body=None, method=None, headers=None):
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    headers = {"Authorization": f"Bearer {TOKEN}", **(headers or {})}
    request = urllib.request.Request(f"{URL}v1/{route}", data, headers, method=method)
    try:
        with urllib.request.urlopen(request) as answer:
            return json.loads(answer.read() or "null")
    except urllib.error.HTTPError as error:
        raise AssertionError(f"{route}: {error.read()}") from None


def token(role, label=None, **scope):
    return call("tokens", {"role": role, "label": label, "scope": scope})["token"]


def upload(namespace, data):
    file = {"sha256": hashlib.sha256(data).hexdigest(), "size": len(data)}
    index = {"file": file, "chunks": [file]}
    if not call(f"namespaces/{namespace}/uploads", index)["complete"]:
        call(f"namespaces/{namespace}/chunks/{file['sha256']}", data, "PUT")
        call(f"namespaces/{namespace}/uploads", index)
    return file


def device(gpu, capability, gib, tensorrt, arch="x86_64"):
    facts = {"gpu": gpu, "compute_capability": capability, "memory_gib": gib, "tensorrt": tensorrt}
    return {
        "kind": "device",
        "flavor": "tensorrt",
        "os": "linux",
        "arch": arch,
        "cuda": 12,
        **facts,
    }


def ahead_of_time(capability):
    facts = {"gpu": f"rtx-sm{capability.replace('.', '')}", "compute_capability": capability}
    return {"kind": "ahead_of_time", "flavor": "tensorrt-rtx", "tensorrt": "1.7.1.116", **facts}


class Agent:
    def __init__(self, name, target, warnings=()):
        self.name, self.id = name, name.replace("-", "")
        offer = {"target": target, "builder": {"name": "onnx", "revision": "1"}}
        free = target["memory_gib"] * 800 * MIB if "memory_gib" in target else None
        self.slot = {"name": "gpu0", "offers": [offer], "free_memory": free}
        info = {"name": name, "version": "0.1.0", "slots": [self.slot], "warnings": warnings}
        call(f"agents/{self.id}", info, "PUT")
        [self.target] = next(it for it in call("agents")["agents"] if it["name"] == name)["targets"]

    def leave(self):
        call(f"agents/{self.id}", method="DELETE")

    def take(self):
        claim = {"agent": self.id, "agent_name": self.name, "slot": self.slot}
        assignment = call("claims", claim)
        self.job, self.frames = assignment["job"], 0
        self.ticket = {"Trtfarm-Ticket": assignment["ticket"]}
        return self

    def log(self, text, device_memory=0):
        self.frames += 1
        # Version 1, the sequence, no phase, no memory, and the text's length in four bytes.
        frame = struct.pack("<5BI", 1, self.frames, 0, 0, 252, len(text)) + text.encode()
        call(f"attempt/frames?device_memory={device_memory}", frame, headers=self.ticket)

    def report(self, result, **fields):
        call("attempt/report", {"result": result, **fields}, headers=self.ticket)

    def fail(self, cause, summary, evidence=()):
        diagnosis = {"cause": cause, "summary": summary, "evidence": evidence, "hints": []}
        self.report("failed", diagnosis=diagnosis)

    def deliver(self, mib=40, latency_ms=4.0, error=0.001):
        namespace = self.job.rpartition("-")[0] or "default"
        memory = {"weights": int(mib * MIB), "activations": int(mib * MIB), "io": 0}
        product = {"plan": upload(namespace, self.job.encode() * int(mib * 10)), "memory": memory}
        product.update(
            companions=[], inputs=[], outputs=[], settings={}, build_seconds=1, build_memory={}
        )
        measured = {"level": "matched", "settings": {}, "run_memory": {}}
        measured.update(latency_ms=latency_ms, error=error)
        is_run = self.target["kind"] == "device"
        self.report("built", product=product, measurement=measured if is_run else None)


def model(tagged, version, agents, **more):
    """One model of a request. Equal versions are equal files."""
    name, tag = tagged.split(":")
    source = {"role": "model", "file": upload(name.split("/")[0], version.encode())}
    spec = {"sources": [source], "options": {"profiles": [{"audio": "1..8x80x3000"}]}}
    targets = [agent.target["id"] for agent in agents]
    return {"name": name, "tag": tag, "spec": spec, "targets": targets, **more}


def request(*models, by=TOKEN, ci_run="https://ci.example/speech/runs/412"):
    headers = {"Authorization": f"Bearer {by}", "Trtfarm-Commit": COMMIT, "Trtfarm-Ci-Run": ci_run}
    return call("requests", {"models": models, "together": True}, headers=headers)


def check_in(tagged, device_name, revision, agent, rejected=None):
    namespace, name, tag = tagged.replace(":", "/").split("/")
    query = f"?rejected={rejected}" if rejected else ""
    report = {"device": device_name, "revision": revision, "targets": [agent.target["id"]]}
    call(f"namespaces/{namespace}/models/{name}/tags/{tag}/devices{query}", report)


def fleet():
    warning = "The GPU's watchdog is on, and may end a long build."
    return [
        Agent("lab-t4", device("Tesla T4", "7.5", 15, "8.6.1.6")),
        Agent(
            "bench-orin", device("Jetson Orin Nano", "8.7", 8, "10.3.0.30", "aarch64"), [warning]
        ),
        Agent("vdi-1", device("NVIDIA A16-1Q", "8.6", 1, "8.6.1.6")),
        Agent("lab-a10", device("NVIDIA A10", "8.6", 23, "10.16.1.11")),
        Agent("lab-l4", device("NVIDIA L4", "8.9", 23, "10.16.1.11")),
        Agent("lab-a100", device("NVIDIA A100-SXM4-80GB", "8.0", 80, "10.16.1.11")),
        Agent("desk-3090", device("NVIDIA GeForce RTX 3090", "8.6", 24, "10.16.1.11")),
        Agent("bench-nano", device("Jetson Nano", "5.3", 4, "8.2.1.9", "aarch64")),
        *(
            Agent(f"cpu-{at}", ahead_of_time(it))
            for at, it in enumerate(["12.0", "8.9", "8.6", "7.5"])
        ),
    ]


def release_many(names, agents):
    """Releases each name on one of the agents."""

    def work(number, agent):
        for name in names[number :: len(agents)]:
            request(model(name, name, [agent]))
            agent.take().deliver()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(len(agents)), agents))
