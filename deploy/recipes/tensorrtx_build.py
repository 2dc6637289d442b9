"""Compiles a copy of one tensorrtx model with the job's constants, and builds a plan with it.

usage: tensorrtx_build.py PROGRAM
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import List

from handover import Failure, optional, report, run, value

CONSTANTS = {"batch": "kBatchSize", "classes": "kNumClass", "height": "kInputH", "width": "kInputW"}
PLUGINS = "libmyplugins.so"
# trtfarm_settings.h leaves this file.
PROOF = Path("trtfarm-settings-applied")
GUIDE = "The agent's owner adds the two lines that trtfarm_settings.h shows."


def replace_once(text: str, pattern: str, new: str, what: str) -> str:
    changed, count = re.subn(pattern, lambda match: match.group(1) + new, text, flags=re.MULTILINE)
    if count != 1:
        summary = f"config.h sets {what} {count} times, and the recipe needs it once"
        raise Failure("environment", summary, "Check that `host.source` is this model's folder.")
    return changed


def configured(text: str, precision: str) -> str:
    """config.h with the job's values. The job's GPU is the only one that the program sees."""
    numbers = {constant: value(f"param.{name}") for name, constant in CONSTANTS.items()}
    for constant, number in {**numbers, "kGpuId": "0"}.items():
        text = replace_once(text, rf"^([\w \t]*\b{constant}\s*=\s*)\d+", number, constant)
    pattern = r"^([ \t]*#define[ \t]+USE_)(?:FP32|FP16|INT8)\b"
    return replace_once(text, pattern, precision.upper(), "the precision")


def call(command: List[str], folder: str) -> None:
    print("+", *command)
    try:
        status = subprocess.call(command, cwd=folder)
    except OSError as error:
        summary = f"could not run {command[0]}: {error.strerror}"
        raise Failure("environment", summary, "Check the recipe's entry in agent.toml.") from None
    if status == -9:
        # The agent reads this signal as a want of host memory.
        os.kill(os.getpid(), 9)
    if status != 0:
        sys.exit(f"error: {command[0]} ended with status {status}")


def check_weights() -> None:
    with open(value("input"), "rb") as file:
        if not file.readline(32).strip().isdigit():
            hint = "Make one with the model's gen_wts.py."
            raise Failure("invalid_model", "the file is not a .wts file", hint)


def main() -> None:
    check_weights()
    for side in ("height", "width"):
        if int(value(f"param.{side}")) % 32:
            raise Failure("bad_shapes", f"the {side} is not a multiple of 32", "Round it up.")
    source, precision = Path("source"), optional("option.precision") or "fp32"
    unwanted = shutil.ignore_patterns(".*", "build")
    shutil.copytree(value("host.source"), str(source), symlinks=True, ignore=unwanted)
    configs = list(source.rglob("config.h"))
    if len(configs) != 1:
        summary = f"{value('host.source')} has {len(configs)} files named config.h, not one"
        raise Failure("environment", summary, "Set `host.source` to one model's folder.")
    text = configs[0].read_text(encoding="latin-1")
    # It may be a link into the owner's checkout.
    configs[0].unlink()
    configs[0].write_text(configured(text, precision), encoding="latin-1")
    shutil.copy(str(Path(__file__).with_name("trtfarm_settings.h")), str(configs[0].parent))

    is_tuned = optional("option.workspace") or optional("option.tactic_sources")
    deaf = Failure(
        "no_implementation", "this program ignores --workspace and --tactic-sources", GUIDE
    )
    if is_tuned and not any(b"trtfarm::apply" in cpp.read_bytes() for cpp in source.rglob("*.cpp")):
        raise deaf

    os.mkdir("build")
    call([value("host.cmake"), "../source"], "build")
    call([value("host.cmake"), "--build", "."], "build")
    program = os.path.abspath(os.path.join("build", sys.argv[1]))
    call([program, "-s", value("input"), value("output"), value("param.variant")], ".")
    if is_tuned and not PROOF.exists():
        raise deaf
    shutil.copy(os.path.join("build", PLUGINS), value("companions"))
    report(settings={"precision": precision})


if __name__ == "__main__":
    run(main)
