"""Does a CI runner's part for the action and the GitLab template in deploy/, in this folder.

Usage: ci_runner.py github|gitlab [INPUT=VALUE]...

The exit code is the job's. Each run is a new job, and only GitHub's cache, in `ci-cache`, is kept.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import yaml

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"


def input_values(declared, given):
    assert set(given) <= set(declared), f"unknown inputs among {list(given)}"
    defaults = {name: it["default"] for name, it in declared.items()}
    as_text = {
        name: str(it).lower() if isinstance(it, bool) else it for name, it in defaults.items()
    }
    return {**as_text, **given}


def holds(condition, context):
    """Knows only comparisons of text, `&&`, `||` and brackets."""
    code = re.sub(r"\b(inputs|steps)\.[\w.-]+", lambda it: repr(context[it[0]]), condition)
    return eval(code.replace("&&", "and").replace("||", "or"))


def use_cache(action, key, path):
    kept = Path("ci-cache", key)
    if action.startswith("actions/cache/save@"):
        shutil.copytree(path, kept)
        return {}
    assert action.startswith("actions/cache/restore@"), action
    if not kept.exists():
        return {}
    shutil.copytree(kept, path, dirs_exist_ok=True)
    return {"cache-hit": "true"}


def run_step(script, variables, temp):
    """Returns the step's outputs, and leaves them in the file `outputs`."""
    outputs, paths = Path("outputs").resolve(), Path(temp, "paths")
    outputs.write_text("")
    paths.write_text("")
    files = {"GITHUB_OUTPUT": str(outputs), "GITHUB_PATH": str(paths)}
    command = ["bash", "-eo", "pipefail", "-c", script]
    code = subprocess.call(command, env={**os.environ, **variables, **files})
    if code:
        sys.exit(code)
    os.environ["PATH"] = ":".join([*paths.read_text().splitlines(), os.environ["PATH"]])
    return dict(line.split("=", 1) for line in outputs.read_text().splitlines())


def github(given, temp):
    folder = os.environ.setdefault("GITHUB_ACTION_PATH", str(DEPLOY / "github"))
    os.environ.update(GITHUB_ACTIONS="true", RUNNER_TEMP=temp)
    action = yaml.safe_load(Path(folder, "action.yml").read_text())
    context = defaultdict(str, {"runner.temp": temp})
    for name, value in input_values(action["inputs"], given).items():
        context[f"inputs.{name}"] = value

    def fill(texts):
        pattern = re.compile(r"\$\{\{ (\S+) \}\}")
        return {name: pattern.sub(lambda it: context[it[1]], text) for name, text in texts.items()}

    for step in action["runs"]["steps"]:
        if "if" in step and not holds(step["if"], context):
            continue
        if "uses" in step:
            outputs = use_cache(step["uses"], **fill(step["with"]))
        else:
            outputs = run_step(step["run"], fill(step.get("env", {})), temp)
        for name, value in outputs.items():
            context[f"steps.{step['id']}.outputs.{name}"] = value


def gitlab(given, temp):
    yaml.SafeLoader.add_constructor("!reference", yaml.SafeLoader.construct_sequence)
    header, jobs = yaml.safe_load_all((DEPLOY / "gitlab/trtfarm.yml").read_text())
    values = input_values(header["spec"]["inputs"], given)
    job = jobs["trtfarm-build"]
    variables = {
        name: re.sub(r"\$\[\[ inputs\.(\w+) \]\]", lambda it: values[it[1]], text)
        for name, text in {**jobs[job["extends"]]["variables"], **job["variables"]}.items()
    }
    lines = []
    for line in job["script"]:
        lines += [line] if isinstance(line, str) else jobs[line[0]][line[1]]
    environment = {**os.environ, **variables, "TMPDIR": temp}
    sys.exit(subprocess.call(["/bin/sh", "-ec", "\n".join(lines)], env=environment))


if __name__ == "__main__":
    runner = {"github": github, "gitlab": gitlab}[sys.argv[1]]
    with tempfile.TemporaryDirectory() as temp:
        runner(dict(word.split("=", 1) for word in sys.argv[2:]), temp)
