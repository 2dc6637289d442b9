"""What the farm holds before anyone looks at it."""

from types import SimpleNamespace

import played
from played import MIB, check_in, model, request
from reader import HOSTILE

MODELS = 210
# Each release of the speech models: its message, and the encoder's MiB, latency and error on a T4.
HISTORY = [
    ("First release", 96, 11.2, 0.0011),
    ("Train on the March calls", 96, 11.4, 0.0012),
    ("Add two layers", 118, 14.9, 0.0016),
    ("Convert to FP16", 61, 6.8, 0.0041),
    (f"Handle {HOSTILE}", 61, 6.7, 0.0039),
    ("Train on the noisy calls", 64, 7.1, 0.0036),
]


def promote():
    tags = ["speech/encoder:prod", "speech/decoder:prod"]
    note = {"message": "Weekly release"}
    played.call("moves", {"action": "set", "tags": tags, "from": "staging", "note": note})


def speech(version, agents, **more):
    limits = {agent.target["id"]: {"memory": 300 * MIB, "latency_ms": 60} for agent in agents}
    return [
        model(f"speech/{name}:staging", f"{name} {version}", agents, limits=limits, **more)
        for name in ["encoder", "decoder"]
    ]


def build_speech(state, agents, mib, latency_ms, error):
    names = {build["job"]: build["name"] for build in state["builds"]}
    for agent, slowness in zip(agents, [1, 2.6, 1.7]):
        for _ in range(2):
            share = 1 if names[agent.take().job] == "speech/encoder" else 0.55
            agent.deliver(mib * share, latency_ms * slowness * share, error)


def fill():
    agents = played.fleet()
    t4, orin, vgpu = edge = agents[:3]
    ci = played.token("submit", "speech-ci")
    played.release_many([f"vision/m{number:03}:prod" for number in range(MODELS)], agents)

    for number, (message, *figures) in enumerate(HISTORY, 1):
        state = request(*speech(number, edge, note={"message": message}), by=ci)
        build_speech(state, edge, *figures)
        if number in (3, 4):
            promote()
    for name in ["speech/encoder:prod", "speech/decoder:prod"]:
        for number in range(60):
            check_in(name, f"kiosk-{number:02}", 1 if number == 57 else 2, orin)
        check_in(name, "call-centre-1", 2, t4)
        check_in(name, "desk-pool", 1, vgpu, rejected=2)

    # The encoder is too slow on one target, which holds back the rest.
    held_back = request(*speech(7, edge), by=ci, ci_run="javascript:alert(1)")
    build_speech(held_back, edge, 64, 25.0, 0.0036)
    shared = request(model("labs/secret-project:latest", "equal", [t4]))["builds"][0]["job"]
    t4.take().deliver()
    request(model("labs/open-model:latest", "equal", [t4]))
    agents[7].leave()
    for number in range(3):
        request(model(f"vision/waiting{number}:prod", f"waiting {number}", [agents[7]]))
    return SimpleNamespace(agents=agents, held_back=held_back["id"], shared=shared)
