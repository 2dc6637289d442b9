"""`trtfarm tune` and `bench`. Each returns the JSON that its command prints."""

from typing import Any, Optional

from ._command import Dims, Error, Json, Shapes, StrPath, Targets, run


def tune(
    model: Optional[StrPath] = None,
    target: Targets = None,
    *,
    shapes: Optional[Shapes] = None,
    dims: Optional[Dims] = None,
    **options: Any,
) -> Json:
    """Finds each target's best plan. One that has none within the limits is missing from `best`."""
    return run("tune", [model], {"target": target, "shape": shapes, "dim": dims, **options})[1]


def bench(release: str, target: Targets = None, **options: Any) -> Json:
    """Times the plans of a release, such as "detector:prod", on their devices."""
    code, answer = run("bench", [release], {"target": target, **options})
    if code != 0:
        failed = next(build for build in answer["builds"] if build["status"] != "succeeded")
        why = failed["diagnosis"] or {"cause": "cancelled", "summary": "cancelled", "hints": []}
        raise Error(why["cause"], f"it was not timed: {why['summary']}", " ".join(why["hints"]))
    return answer
