"""Turns addresses of programs, processes and Linux kernels into functions, source lines and inlined calls.

space = symidx.open("vmlinux")
for frame in space.lookup("vfs_read+0x55").frames:
    print(frame.function, frame.file, frame.line)
"""

from ._errors import (
    Error,
    FileError,
    FilePermissionError,
    FormatError,
    LayoutError,
    MismatchError,
    MissingFileError,
    SymidxWarning,
    UnavailableError,
)
from ._native import (
    Answer,
    Frame,
    Layout,
    Match,
    Space,
    __version__,
    build,
    build_kernel,
    decode,
    demangle,
    open,
    stack,
)

__all__ = [
    "Answer",
    "Error",
    "FileError",
    "FilePermissionError",
    "FormatError",
    "Frame",
    "Layout",
    "LayoutError",
    "Match",
    "MismatchError",
    "MissingFileError",
    "Space",
    "SymidxWarning",
    "UnavailableError",
    "__version__",
    "build",
    "build_kernel",
    "decode",
    "demangle",
    "open",
    "stack",
]
