"""The checks of `bench`, `tune` and `--refit`, beside trtexec. They need the GPU to themselves."""

import re
import statistics
import subprocess
import time
from datetime import datetime

from builds import matched, needs

AGREEMENT = 0.05
PAIRS = 5


def trtexec(site, *words):
    needs(site.arguments.trtexec, "it takes --trtexec")
    command = [site.arguments.trtexec, *words]
    return subprocess.run(command, cwd=site.folder, capture_output=True, check=True).stdout.decode()


def timed_by_trtexec(site, plan, batch):
    """The median time on the GPU, and the samples a second."""
    shapes = f"--shapes=images:{batch}x3x224x224"
    log = trtexec(site, f"--loadEngine={plan}", shapes, "--noDataTransfers", "--duration=2")
    median = re.search(r"GPU Compute Time: .*median = ([\d.]+) ms", log)
    return float(median[1]), batch * float(re.search(r"Throughput: ([\d.]+) qps", log)[1])


def seconds_of(work):
    started = time.monotonic()
    result = work()
    return result, time.monotonic() - started


def bench_agrees(site):
    needs(site.is_local, "the agent times a plan in the same way on a farm")
    line = "resnet18.onnx --dim batch=1..8..32 --profiling-verbosity detailed --name timed"
    build = site.build(f"{line} --out plans")
    matched(build)
    site.last_build = site.trtfarm("bench timed --layers")["builds"][0]
    benchmark = site.last_build["benchmark"]
    assert [it["batch"] for it in benchmark["timings"]] == [1, 8, 32], benchmark["timings"]
    layers = benchmark["layers"]
    assert any("/conv1/Conv" in it["nodes"] and it["precision"] for it in layers), layers[:3]
    shown, ratios = [f"{len(layers)} layers"], []
    for timing in benchmark["timings"] if site.arguments.trtexec else []:
        median, throughput = timed_by_trtexec(site, build["plan"]["path"], timing["batch"])
        ratios += [timing["median_ms"] / median, timing["throughput"] / throughput]
        shown.append(
            f"batch {timing['batch']}: {timing['median_ms']:.3f} ms against {median:.3f}, "
            f"{timing['throughput']:.0f}/s against {throughput:.0f}, "
            f"{timing['copy_in_ms']:.3f} ms to copy in"
        )
    assert all(abs(ratio - 1) <= AGREEMENT for ratio in ratios), shown
    return "; ".join(shown)


def first_build(site):
    """Times builds to `matched`, in turns with trtexec's. Neither has a timing cache."""
    needs(site.has_bindings and not site.is_rtx, "it compares the bindings of classic TensorRT")
    ends = (("min", 1), ("opt", 8), ("max", 8))
    words = [f"--{end}Shapes=images:{batch}x3x224x224" for end, batch in ends]
    words += ["--onnx=resnet18.onnx", "--saveEngine=peer.plan"]
    pairs = []
    for number in range(PAIRS):
        # A namespace of its own has nothing stored.
        line = f"resnet18.onnx --dim batch=1..8 --name first{number}/m"
        peer = seconds_of(lambda: trtexec(site, *words))[1]
        build, own = seconds_of(lambda line=line: site.build(line))
        matched(build)
        assert not build["cached"], build
        pairs.append((own, peer))
    own, peer = (statistics.median(times) for times in zip(*pairs))
    ratios = sorted(own / peer for own, peer in pairs)
    spread = f"{statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
    phases = build["attempts"][-1]["course"]["phases"]
    course = ", ".join(f"{name} at {start / 1000:.2f} s" for start, name in phases)
    started, finished = (
        datetime.fromisoformat(it) for it in (build["attempts"][-1]["started"], build["finished"])
    )
    job = (finished - started).total_seconds()
    last = f"of the last {pairs[-1][0]:.2f} s, the job took {job:.2f}"
    return f"{own:.2f} s against {peer:.2f} s: {spread}; {last}: {course}"


def slower_layer(site):
    """Of two releases, one has a larger kernel in one layer. New weights alone change no layer."""
    needs(site.is_local and site.has_bindings, "the comparison is the same everywhere")
    for model, tag in (("small", "old"), ("small_other", "same"), ("small_slower", "slow")):
        matched(site.build(f"{model}.onnx --shape images=64x3x64x64 --name layered --tag {tag}"))
    same, slow = (
        site.trtfarm(f"diff layered:old {tag} --layers")["targets"][0]["layers"]["changes"]
        for tag in ("same", "slow")
    )
    assert not same and "/2/Conv" in slow[0]["name"], (same, slow)
    return f"{slow[0]['name']} is {slow[0]['change']} by {slow[0]['difference_ms']:.3f} ms"


def tuning(site):
    needs(not site.is_local and site.has_bindings, "one site is enough, as it takes minutes")
    line = f"resnet18.onnx --batch 1,8,32 --max-error 1% --target {site.target['id']}"
    answer, seconds = seconds_of(lambda: site.trtfarm(f"tune {line} --name tuned --save"))
    (best,) = answer["best"]
    assert best["error"] <= 0.01, best
    release = site.trtfarm("build")["builds"][0]
    (site.folder / "trtfarm.toml").unlink()
    assert release["cached"] and release["plan"]["sha256"] == best["plan"], release

    shown, rates = [f"{seconds:.0f} s"], {}
    for it in filter(lambda it: it["plan"], answer["candidates"]):
        fetch = f"fetch sha256:{it['plan']} --target {site.target['id']} --out candidate.plan"
        assert site.trtfarm(fetch).get("sha256") == it["plan"], site.trtfarm(fetch)
        rate = it["throughput"]
        if site.arguments.trtexec:
            rate = timed_by_trtexec(site, "candidate.plan", it["batch"])[1]
        rates[it["plan"]] = rate
        shown.append(
            f"{it['precision']} {it['batch']} {it['settings']}: {it['throughput']:.0f}/s, "
            f"by trtexec {rate:.0f}/s, error {it['error']:.1e}, {it['verdict']}"
        )
    fp32 = max(rates[it["plan"]] for it in answer["candidates"] if it["precision"] == "fp32")
    shown.append(f"{rates[best['plan']] / fp32:.2f} times the best FP32")
    assert rates[best["plan"]] >= (1 - AGREEMENT) * max(rates.values()), shown
    assert rates[best["plan"]] >= 2 * fp32 or site.is_rtx, shown
    return "\n    ".join(shown)


def refit(site):
    needs(site.has_bindings, "trtexec does not refit")
    line = "--dim batch=1..8 --precision fp16 --refit"
    first, seconds = seconds_of(lambda: site.build(f"resnet18.onnx {line}"))
    matched(first)
    shown = [f"the first build {seconds:.1f} s"]
    for model in ("retrained1", "retrained2", "retrained3"):
        build, seconds = seconds_of(lambda model=model: site.build(f"{model}.onnx {line}"))
        description = matched(build)
        assert build["kind"] == "refit" and build.get("refitted_from"), build.get("not_refitted")
        shown.append(f"{seconds:.2f} s")
    if site.arguments.trtexec and site.is_local:
        ends = (("min", 1), ("opt", 8), ("max", 8))
        words = [f"--{end}Shapes=images:{batch}x3x224x224" for end, batch in ends]
        words += ["--fp16", "--timingCacheFile=peer.cache", "--saveEngine=peer.plan"]
        for model, cache in (("resnet18", "no"), ("retrained1", "a")):
            command = [f"--onnx={model}.onnx", *words, "--buildOnly"]
            seconds = seconds_of(lambda command=command: trtexec(site, *command))[1]
            shown.append(f"trtexec builds it in {seconds:.1f} s with {cache} timing cache")
        plain = site.build("resnet18.onnx --dim batch=1..8 --precision fp16")
        again = site.build(f"retrained3.onnx {line}")
        assert again["unrefittable_latency_ms"] == plain["measured"]["latency_ms"], again
        shown.append(f"a plain plan takes {plain['measured']['latency_ms']:.2f} ms")
    return f"{description}; {', '.join(shown)}"


def changed_constant(site):
    """A clip's bound moves by too little for any comparison to notice."""
    needs(site.is_local and site.has_bindings, "trtexec does not refit")
    needs(not site.is_rtx, "TensorRT-RTX 1.4 builds this model wrongly, even without --refit")
    matched(site.build("clipped.onnx --dim batch=1 --refit"))
    build = site.build("clipped_higher.onnx --dim batch=1 --refit")
    matched(build)
    assert not build.get("refitted_from") and "cannot refit it" in build["not_refitted"], build
    return build["not_refitted"]


def changed_normalisation(site):
    """The parser's own refitter can refit a batch normalisation, and nothing before it can."""
    needs(site.is_local and site.has_bindings, "trtexec does not refit")
    matched(site.build("normalised1.onnx --dim batch=1 --refit"))
    build = site.build("normalised2.onnx --dim batch=1 --refit")
    matched(build)
    assert ("refitted_from" in build) != site.is_classic(before=(10,)), build
    return build.get("not_refitted", "refitted")


CHECKS = [
    first_build,
    bench_agrees,
    slower_layer,
    refit,
    changed_constant,
    changed_normalisation,
    tuning,
]
