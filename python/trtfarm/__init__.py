"""trtfarm from Python."""

from . import tag
from ._analysis import convert, diff, estimate
from ._build import Build, BuildError, build
from ._command import Error
from ._export import ExportError, export
from ._fetch import fetch

__all__ = [
    "Build",
    "BuildError",
    "Error",
    "ExportError",
    "build",
    "convert",
    "diff",
    "estimate",
    "export",
    "fetch",
    "tag",
]
