"""`trtfarm build`."""

from pathlib import Path
from typing import Any, List, Optional, Sequence

from ._command import Dims, Error, Json, Shapes, StrPath, Targets, run


class Build:
    """One model on one target. `json` has all that `trtfarm build --json` says of it."""

    def __init__(self, json: Json) -> None:
        plan = json.get("plan") or {}
        self.json = json
        self.name: str = json["name"]
        self.target: str = json["target"]["id"]
        self.job: Optional[str] = json.get("job")
        self.status: Optional[str] = json.get("status")
        self.cached: bool = json["cached"]
        self.sha256: Optional[str] = plan.get("sha256")
        self.path: Optional[Path] = Path(plan["path"]) if plan.get("path") else None

    def __repr__(self) -> str:
        return f"<Build of {self.name} for {self.target}: {self.status}>"


class BuildError(Error):
    """A build failed, or broke a budget or the lock file. `code` is the first one's cause."""

    builds: Sequence[Build] = ()


def build(
    model: Optional[StrPath] = None,
    target: Targets = None,
    *,
    shapes: Optional[Shapes] = None,
    dims: Optional[Dims] = None,
    precision: Optional[str] = None,
    name: Optional[str] = None,
    tag: Optional[str] = None,
    out: Optional[StrPath] = None,
    url: Optional[str] = None,
    token: Optional[str] = None,
    **options: Any,
) -> List[Build]:
    """Builds `model` for each target, or with no model the project file, and waits for the plans.

    Any other flag of `trtfarm build` is a keyword, such as `max_batch="auto"`.
    """
    options.update(target=target, precision=precision, name=name, tag=tag, out=out)
    options = {"shape": shapes, "dim": dims, "url": url, "token": token, **options}
    return builds_of(*run("build", [model], options))


def builds_of(code: int, answer: Json) -> List[Build]:
    """The builds of a command that ended with `code`, unless it failed."""
    builds = [Build(each) for each in answer["builds"]]
    if code != 0:
        error = _first_failure(answer)
        error.builds = builds
        raise error
    return builds


def _first_failure(answer: Json) -> BuildError:
    for each in answer["builds"]:
        if each["status"] != "succeeded" and not each["optional"]:
            what, why = f"{each['name']} for {each['target']['id']}", each["diagnosis"]
            if why is None:
                return BuildError(each["status"], f"{what} was {each['status']}")
            hint = " ".join(why["hints"])
            return BuildError(why["cause"], f"{what} failed: {why['summary']}", hint)
    return BuildError("check_failed", "; ".join(each["message"] for each in answer["findings"]))
