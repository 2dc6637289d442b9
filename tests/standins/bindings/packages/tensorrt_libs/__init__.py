"""Loads the stub libraries that lie beside it, and connects them to the doubles.

NVIDIA's binding module imports this package before it loads its extension.
"""

import contextlib
import ctypes
from pathlib import Path

FOLDER = Path(__file__).parent

# Like NVIDIA's package, this leaves it to the extension to report a library that does not load.
for path in FOLDER.glob("*.so.*"):
    with contextlib.suppress(OSError):
        ctypes.CDLL(str(path))


@ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_void_p)
def create(kind, logger, subject):
    # The doubles use the binding module's enums, so they cannot be imported before it is.
    from doubles import factory

    return factory.create(kind.decode(), logger, subject)


for path in FOLDER.glob("libnvinfer.so.*"):
    library = ctypes.CDLL(str(path))
    hook = ctypes.c_void_p.in_dll(library, "standin_create")
    hook.value = ctypes.cast(create, ctypes.c_void_p).value
