"""trtfarm from Python."""

from ._export import ExportError, export

__all__ = ["ExportError", "export"]
