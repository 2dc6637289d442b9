"""Runs the `trtfarm` program, and reads its JSON."""

import json
import os
import shutil
import site
import subprocess
import sysconfig
from typing import Any, Dict, List, Mapping, Optional, Sequence, Tuple, Union

StrPath = Union[str, "os.PathLike[str]"]
Json = Dict[str, Any]
Targets = Union[str, Sequence[str], None]
Shapes = Mapping[str, Union[str, Sequence[Union[int, str]]]]
Dims = Mapping[str, Union[int, str]]


class Error(Exception):
    """A command failed. `code` is that of its JSON, such as `not_found`."""

    def __init__(self, code: str, message: str, hint: Optional[str] = None) -> None:
        super().__init__(code, message, hint)
        self.code, self.message, self.hint = code, message, hint

    def __str__(self) -> str:
        return f"{self.message}. {self.hint}" if self.hint else self.message


def program() -> str:
    """The one that TRTFARM_BINARY names, or that came with this package, or that is on PATH."""
    beside = os.path.join(os.path.dirname(os.path.dirname(__file__)), "bin")
    own = [beside, sysconfig.get_path("scripts"), os.path.join(site.getuserbase(), "bin")]
    folders = os.pathsep.join([*own, os.environ.get("PATH", "")])
    found = shutil.which(os.environ.get("TRTFARM_BINARY") or "trtfarm", path=folders)
    if found is None:
        hint = "Install trtfarm's wheel, or set TRTFARM_BINARY to the program."
        raise Error("environment", "the trtfarm program was not found", hint)
    return found


def text(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        return "x".join(map(text, value))
    return os.fsdecode(value) if isinstance(value, (bytes, os.PathLike)) else str(value)


def flags(options: Mapping[str, Any]) -> List[str]:
    """Each value stays joined to its flag, so that none can be read as another flag."""
    words = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif isinstance(value, Mapping):
            words += [f"{flag}={key}={text(each)}" for key, each in value.items()]
        elif isinstance(value, (list, tuple)):
            words += [f"{flag}={text(each)}" for each in value]
        elif value is not None and value is not False:
            words.append(f"{flag}={text(value)}")
    return words


def run(
    command: str, subjects: Sequence[Optional[StrPath]], options: Mapping[str, Any]
) -> Tuple[int, Json]:
    """`command` may be several words. Progress goes to this process's stderr."""
    options, environment = dict(options), dict(os.environ)
    # A command line can be read by every user of the host.
    if options.get("token") is not None:
        environment["TRTFARM_TOKEN"] = options.pop("token")
    last = [text(subject) for subject in subjects if subject is not None]
    words = [program(), *command.split(), "--json", *flags(options), "--", *last]
    done = subprocess.run(words, stdout=subprocess.PIPE, env=environment)
    try:
        answer: Json = json.loads(done.stdout.decode())
    except ValueError:
        message = f"trtfarm {command} exited with {done.returncode} and no answer"
        raise Error("environment", message) from None
    error = answer.get("error")
    # What `convert` calls its error is a figure.
    if isinstance(error, dict):
        raise Error(error["code"], error["message"], error["hint"])
    return done.returncode, answer
