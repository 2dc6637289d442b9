"""trtfarm from Python."""

from . import tag
from ._analysis import convert, diff, estimate
from ._build import Build, BuildError, build
from ._command import Error
from ._export import ExportError, export
from ._fetch import fetch
from ._speed import bench, tune

__all__ = [
    "Build",
    "BuildError",
    "Error",
    "ExportError",
    "bench",
    "build",
    "convert",
    "diff",
    "estimate",
    "export",
    "fetch",
    "tag",
    "tune",
]
