"""Turns addresses of programs, processes and Linux kernels into functions, source lines and inlined calls.

space = symidx.open("vmlinux")
for frame in space.lookup("vfs_read+0x55").frames:
    print(frame.function, frame.file, frame.line)

Keyword arguments are the command's flags. Where a flag may be repeated, its argument takes one value or a list. With
`store=[]`, no index is kept. Files are written as the command writes them.

Answers, frames and matches can be compared and hashed, and `str()` gives the command's text. They cannot be pickled, so
send `to_dict()` to another process. Those of a batch may keep their indexes mapped until they are dropped.

`decode` holds the whole text in memory, so pipe an endless stream through the command instead. Bytes that are not UTF-8
pass through it, in a `str` as `surrogateescape` has them.

A wrong call raises `TypeError`, `OverflowError` for an address that is negative or has over 64 bits, or `ValueError`
for options that conflict or a space that is closed. Ctrl-C takes effect when a call returns. A forked child may use its
parent's spaces if no other thread was in a call at the fork.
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
