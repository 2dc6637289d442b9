"""Asks trtfarm for each estimate, and prints its error beside onnx-tool's, as Markdown.

usage: report.py TRTFARM CACHE SET...
"""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from zoo import BATCHES, Entry, entries


@dataclass
class Case:
    model: str
    batch: str
    true: int
    low: int
    expected: int
    high: int
    baseline: int | None
    weights_error: float
    seconds: float

    def error(self, figure: int) -> float:
        return figure / self.true - 1


def run_case(trtfarm: str, cache: Path, entry: Entry, least: int, batch: int) -> Case:
    figures = json.loads(entry.measured(cache, least, batch).read_text())
    batches = str(batch) if least == batch else f"{least}..{batch}"
    command = [trtfarm, "estimate", str(entry.given(cache)), "--json"]
    command += ["--precision", "fp16"] if entry.precision == "fp16" else []
    for name in figures["shapes"]:
        command += ["--shape", f"{name}={'x'.join(map(str, (batches, *entry.item)))}"]
    start = time.monotonic()
    ran = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    seconds = time.monotonic() - start
    if ran.returncode != 0:
        sys.exit(f"no estimate for {entry.label}: {ran.stdout}")
    answer = json.loads(ran.stdout)
    return Case(
        model=entry.label,
        batch=batches,
        true=figures["activation_bytes"],
        baseline=figures["onnx_tool_bytes"],
        weights_error=answer["weights"] / figures["weight_bytes"] - 1,
        seconds=seconds,
        **answer["activations"],
    )


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |")


def head(*cells: str) -> None:
    print()
    row(*cells)
    print("|" + "---|" * len(cells))


def spread(errors: list[float]) -> str:
    sizes = [abs(error) for error in errors]
    return f"{statistics.median(sizes):.1%} / {max(sizes):.0%}"


def print_cases(cases: list[Case]) -> None:
    head("Model", "Batch", "TensorRT, MiB", "trtfarm", "In its range", "onnx-tool")
    for case in cases:
        row(
            case.model,
            case.batch,
            f"{case.true / 2**20:.1f}",
            f"{case.error(case.expected):+.0%}",
            "yes" if case.low <= case.true <= case.high else "no",
            "fails" if case.baseline is None else f"{case.error(case.baseline):+.0%}",
        )


def print_summary(name: str, batch: str, cases: list[Case]) -> None:
    answered = [case.error(case.baseline) for case in cases if case.baseline is not None]
    row(
        name,
        batch,
        len(cases),
        spread([case.error(case.expected) for case in cases]),
        f"{statistics.mean(case.low <= case.true <= case.high for case in cases):.0%}",
        spread(answered),
        len(cases) - len(answered),
    )


def main(trtfarm: str, cache: Path, sets: list[str]) -> None:
    results = {
        name: [run_case(trtfarm, cache, it, *batch) for it in entries(name) for batch in BATCHES]
        for name in sets
    }
    for cases in results.values():
        print_cases(cases)
    errors = "median / worst"
    head("Set", "Batch", "Cases", f"trtfarm, {errors}", "In range", f"onnx-tool, {errors}", "Fails")
    for name, cases in results.items():
        print_summary(name, "all", cases)
        for batch in dict.fromkeys(case.batch for case in cases):
            print_summary(name, batch, [case for case in cases if case.batch == batch])
    for name, cases in results.items():
        slowest = max(cases, key=lambda case: case.seconds)
        print(
            f"\n{name}: high is at most {max(case.high / case.low for case in cases):.2f} x low. "
            f"Weights, {errors}: {spread([case.weights_error for case in cases])}. "
            f"Seconds: median {statistics.median(case.seconds for case in cases):.2f}, "
            f"at most {slowest.seconds:.2f} ({slowest.model})."
        )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])
