"""`trtfarm tag`.

A release is written "NAME:TAG", or "NAMESPACE/*:TAG" for several models. With `all=True` it is only
the tag, and stands for all of the project's models. Any other flag of a command is a keyword, such
as `message="why"` or `label={"ticket": "12"}`. A revision is the JSON that the command prints.
"""

from typing import Any, List, Optional

from ._build import Build, builds_of
from ._command import Json, Targets, run

Rows = List[Json]


def list(name: Optional[str] = None, **options: Any) -> Rows:
    """The tags of the models that `name` matches, or of all."""
    tags: Rows = run("tag list", [name], options)[1]["tags"]
    return tags


def history(release: str, **options: Any) -> Rows:
    """One tag's revisions, newest first."""
    return _revisions("history", [release], options)


def set(release: str, from_tag: str, **options: Any) -> Rows:
    """Promotes the plans of `from_tag`, and returns each model's revision afterwards."""
    return _revisions("set", [release, from_tag], options)


def rollback(release: str, **options: Any) -> Rows:
    """Goes back one release, and returns each model's revision afterwards."""
    return _revisions("rollback", [release], options)


def delete(release: str, **options: Any) -> Rows:
    """Deletes a tag. `restore` undoes that until the next `gc`."""
    return _revisions("delete", [release], options)


def restore(release: str, **options: Any) -> Rows:
    """Undoes a deletion."""
    return _revisions("restore", [release], options)


def fill(release: str, target: Targets = None, **options: Any) -> List[Build]:
    """Builds what a release lacks for `target`, or for `tensorrt="10.3"`, and waits for it."""
    return builds_of(*run("tag fill", [release], {"target": target, **options}))


def _revisions(command: str, subjects: List[str], options: Json) -> Rows:
    answer = run(f"tag {command}", subjects, options)[1]
    revisions: Rows = answer.get("revisions", [answer])
    return revisions
