"""`trtfarm diff`, `estimate` and `convert`. Each returns the JSON that its command prints."""

from typing import Any, Optional

from ._command import Dims, Error, Json, Shapes, StrPath, Targets, run


def diff(old: str, new: Optional[str] = None, **options: Any) -> Json:
    """Compares two releases, such as "detector:prod" and "staging", or one with the one before."""
    return run("diff", [old, new], options)[1]


def estimate(
    model: Optional[StrPath] = None,
    target: Targets = None,
    *,
    shapes: Optional[Shapes] = None,
    dims: Optional[Dims] = None,
    **options: Any,
) -> Json:
    """Predicts a model's GPU memory. One that does not fit is an answer, and raises nothing."""
    return run("estimate", [model], {"target": target, "shape": shapes, "dim": dims, **options})[1]


def convert(
    model: StrPath,
    out: StrPath,
    precision: str,
    *,
    shapes: Optional[Shapes] = None,
    dims: Optional[Dims] = None,
    **options: Any,
) -> Json:
    """Writes the FP16 or INT8 graph that a strongly typed build would get."""
    options = {"out": out, "precision": precision, "shape": shapes, "dim": dims, **options}
    code, answer = run("convert", [model], options)
    if code != 0:
        why = answer["diagnosis"]
        raise Error(why["cause"], f"nothing was written: {why['summary']}", " ".join(why["hints"]))
    return answer
