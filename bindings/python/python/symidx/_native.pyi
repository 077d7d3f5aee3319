from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, SupportsIndex, TypeAlias, final, overload

from typing_extensions import Self

__all__ = [
    "Answer",
    "Frame",
    "Layout",
    "Match",
    "Space",
    "__version__",
    "build",
    "build_kernel",
    "decode",
    "demangle",
    "open",
    "stack",
]
__version__: str

_Path: TypeAlias = str | bytes | PathLike[str] | PathLike[bytes]
_Paths: TypeAlias = _Path | Iterable[_Path]
_Layouts: TypeAlias = Layout | _Path | Iterable[Layout | _Path]

@final
class Frame:
    @property
    def function(self) -> str | None: ...
    @property
    def file(self) -> str | None: ...
    @property
    def line(self) -> int | None: ...
    @property
    def column(self) -> int | None: ...
    @property
    def start_line(self) -> int | None: ...
    def to_dict(self) -> dict[str, Any]: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...

@final
class Answer:
    @property
    def query(self) -> int | str | None: ...
    @property
    def address(self) -> int | None: ...
    @property
    def section(self) -> str | None: ...
    @property
    def module(self) -> str | None: ...
    @property
    def build_id(self) -> str | None: ...
    @property
    def symbol(self) -> str | None: ...
    @property
    def offset(self) -> int | None: ...
    @property
    def size(self) -> int | None: ...
    @property
    def frames(self) -> list[Frame]: ...
    @property
    def folded(self) -> list[str]: ...
    @property
    def tail_calls(self) -> list[Answer]: ...
    @property
    def reason(self) -> str | None: ...
    @property
    def detail(self) -> str | None: ...
    @property
    def candidates(self) -> list[Answer]: ...
    def to_dict(self) -> dict[str, Any]: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...

@final
class Match:
    @property
    def kind(self) -> str: ...
    @property
    def address(self) -> int | None: ...
    @property
    def end(self) -> int | None: ...
    @property
    def section(self) -> str | None: ...
    @property
    def module(self) -> str | None: ...
    @property
    def build_id(self) -> str | None: ...
    @property
    def symbol(self) -> str | None: ...
    @property
    def offset(self) -> int | None: ...
    @property
    def size(self) -> int | None: ...
    @property
    def function(self) -> str | None: ...
    @property
    def caller(self) -> Frame | None: ...
    def to_dict(self) -> dict[str, Any]: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...

@final
class Layout:
    __hash__: ClassVar[None]  # type: ignore[assignment]
    def __new__(cls, *sources: Layout | _Path) -> Self: ...
    @staticmethod
    def from_text(text: str | bytes) -> Layout: ...
    @staticmethod
    def from_snapshot(snapshot: str | bytes) -> Layout: ...
    @staticmethod
    def running() -> Layout: ...
    @property
    def release(self) -> str | None: ...
    @property
    def build_id(self) -> str | None: ...
    def to_json(self, *, all_names: bool = True) -> str: ...
    def __eq__(self, other: object, /) -> bool: ...

@final
class Space:
    def lookup(
        self,
        query: SupportsIndex | str,
        *,
        return_address: bool = False,
        file_offset: bool = False,
        module: str | None = None,
        section: str | None = None,
        relative: bool = False,
        name: bool = False,
        demangle: bool = True,
    ) -> Answer: ...
    def lookup_batch(
        self,
        queries: Iterable[SupportsIndex | str],
        *,
        return_address: bool = False,
        stack: bool = False,
        file_offset: bool = False,
        module: str | None = None,
        section: str | None = None,
        relative: bool = False,
        name: bool = False,
        demangle: bool = True,
    ) -> list[Answer]: ...
    def find(self, pattern: str, *, inlined: bool = False, demangle: bool = True) -> list[Match]: ...
    def close(self) -> None: ...
    @property
    def closed(self) -> bool: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...

def open(
    target: _Path,
    *,
    layout: _Layouts | None = None,
    time: float | str | None = None,
    debug_file: _Path | None = None,
    debug_dirs: _Paths | None = None,
    store: _Paths | None = None,
    memory_budget: int | None = None,
) -> Space: ...
def build(
    input: _Path,
    output: _Path | None = None,
    *,
    debug_file: _Path | None = None,
    debug_dirs: _Paths | None = None,
    unwind: bool = False,
    types: str | Iterable[str] | None = None,
    keep_going: bool = False,
    columns: bool = True,
    strip_prefixes: _Paths | None = None,
    remap_paths: Mapping[str, str] | None = None,
    jobs: int | None = None,
    slim: bool = False,
    release: str | None = None,
    calls: bool = False,
) -> Path: ...
def build_kernel(
    root: _Paths,
    output: _Path | None = None,
    *,
    debug_dirs: _Paths | None = None,
    keep_going: bool = False,
    columns: bool = True,
    strip_prefixes: _Paths | None = None,
    remap_paths: Mapping[str, str] | None = None,
    jobs: int | None = None,
    slim: bool = False,
    release: str | None = None,
    calls: bool = False,
) -> Path: ...
@overload
def decode(
    text: str,
    target: _Path | None = None,
    *,
    layout: _Layouts | None = None,
    infer_slide: bool = False,
    relative: bool = False,
    full_paths: bool = False,
    json: bool = False,
    source: _Paths | None = None,
    context: int = 0,
    code: bool = False,
    modules: _Paths | None = None,
    maps: _Path | None = None,
    root: _Path | None = None,
    debug_file: _Path | None = None,
    debug_dirs: _Paths | None = None,
    store: _Paths | None = None,
) -> str: ...
@overload
def decode(
    text: bytes | bytearray,
    target: _Path | None = None,
    *,
    layout: _Layouts | None = None,
    infer_slide: bool = False,
    relative: bool = False,
    full_paths: bool = False,
    json: bool = False,
    source: _Paths | None = None,
    context: int = 0,
    code: bool = False,
    modules: _Paths | None = None,
    maps: _Path | None = None,
    root: _Path | None = None,
    debug_file: _Path | None = None,
    debug_dirs: _Paths | None = None,
    store: _Paths | None = None,
) -> bytes: ...
def demangle(name: str) -> str: ...
def stack(
    target: _Path,
    *,
    root: _Path | None = None,
    source: _Paths | None = None,
    context: int = 0,
    demangle: bool = True,
    debug_dirs: _Paths | None = None,
    store: _Paths | None = None,
) -> list[dict[str, Any]]: ...
