#!/usr/bin/env python3
"""A reader of symidx's indexes and binary snapshots, written from the pages in this folder alone.

It prints JSON lines. `lookup`, `offset`, `rule` and `call` read hex numbers from standard input, one a line,
and `find` names.
"""

import argparse
import copy
import json
import re
import signal
import struct
import sys
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

Json = dict[str, Any]
T = TypeVar("T")

# In the order of their kinds, from 1.
SECTIONS = (
    "objects build_ids segments sections regions windows blocks functions files heads strings symbol_pages symbols"
    " name_order unwind_objects unwind_pages unwind_runs unwind_rules type_objects types type_fields provenance"
    " code_samples call_objects calls"
).split()
CODE, PADDED, GLOBAL, UNSIZED, WEAK = 1, 2, 4, 8, 16
PADDING_PREFIX = b"__pfx_"
# By e_machine: the stack and frame pointers' numbers, and the registers' names.
REGISTERS = {
    62: (7, 6, "rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 rip".split()),
    183: (31, 29, [*(f"x{number}" for number in range(31)), "sp"]),
}


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def cut(data: bytes, start: int, length: int) -> bytes:
    """A slice that is never silently shorter than asked for."""
    require(0 <= start <= start + length <= len(data), "truncated, or an offset is out of range")
    return data[start : start + length]


def bit_fields(data: bytes, bit: int, widths: Sequence[int]) -> list[int]:
    bits = int.from_bytes(cut(data, bit // 8, (bit % 8 + sum(widths) + 7) // 8), "little") >> bit % 8
    values = []
    for width in widths:
        values.append(bits & (1 << width) - 1)
        bits >>= width
    return values


def row_of(table: bytes, columns: int, number: int) -> list[int]:
    widths = cut(table, 4, columns)
    return bit_fields(table, 8 * (4 + columns) + number * sum(widths), widths)


def span(first: int, count: int) -> range:
    return range(first, first + count)


def show(name: bytes) -> str | None:
    return name.decode(errors="replace") or None


class Symbol(NamedTuple):
    address: int
    extent: int
    outer: int
    flags: int
    name: bytes

    def json(self) -> Json:
        return {"symbol": show(self.name), "size": None if self.flags & UNSIZED else self.extent}


class Index:
    def __init__(self, data: bytes) -> None:
        require(data[:8] == b"\x89SYMIDX\n", "not a symidx index")
        version, count, size, _, checksum = struct.unpack("<IIQII", cut(data, 8, 24))
        require(version == 1, f"unknown version {version}")
        require(size == len(data), f"has {len(data)} bytes, but its header says {size}")
        require(count <= 64, "too many sections")
        directory = cut(data, 32, 32 * count)
        require(zlib.crc32(data[:28] + directory) == checksum, "wrong checksum of the header")
        self.data = dict.fromkeys(SECTIONS, b"")
        for kind, flags, offset, length, checksum in struct.iter_unpack("<IIQQI4x", directory):
            contents = cut(data, offset, length)
            require(zlib.crc32(contents) == checksum, f"wrong checksum of the section of kind {kind}")
            if 1 <= kind <= len(SECTIONS):
                self.data[SECTIONS[kind - 1]] = contents
            else:
                require(not flags & 1, f"requires a section of unknown kind {kind}")
        provenance = self.data["provenance"] if len(self.data["provenance"]) >= 20 else bytes(20)
        self.builder_revision, flags, *kernel_version = struct.unpack_from("<5I", provenance)
        self.is_made_on_first_use, self.kernel_version = bool(flags & 1), self.text(*kernel_version)
        self.objects = [Object(self, number) for number in range(len(self.data["objects"]) // 88)]
        require(self.objects, "has no objects")

    def records(self, section: str, layout: str, first: int, count: int = 1) -> list[tuple[Any, ...]]:
        size = struct.calcsize("<" + layout)
        return list(struct.iter_unpack("<" + layout, cut(self.data[section], first * size, count * size)))

    def row_count(self, table: str) -> int:
        return int.from_bytes(self.data[table][:4], "little")

    def row(self, table: str, columns: int, number: int) -> list[int]:
        require(number < self.row_count(table), f"{table} has no row {number}")
        return row_of(self.data[table], columns, number)

    def string(self, offset: int, length: int) -> bytes:
        return cut(self.data["strings"], offset, length)

    def text(self, head: int, offset: int, length: int) -> bytes:
        return self.string(*self.row("heads", 2, head)) + self.string(offset, length)

    def symbol(self, number: int) -> Symbol:
        [(base, start, head_base, offset_base, widths)] = self.records("symbol_pages", "QIII7sx", number // 32)
        slot = bit_fields(self.data["symbols"], 8 * start + number % 32 * sum(widths), widths)
        address, extent, outer, flags, head, offset, length = slot
        return Symbol(base + address, extent, outer, flags, self.text(head_base + head, offset_base + offset, length))

    def listed(self, name: bytes) -> Iterator[tuple["Object", Symbol]]:
        def name_at(position: int) -> bytes:
            return self.symbol(*self.row("name_order", 1, position)).name

        positions = range(self.row_count("name_order"))
        for position in positions[bisect_left(positions, name, key=name_at) :]:
            [number] = self.row("name_order", 1, position)
            symbol = self.symbol(number)
            if symbol.name != name:
                return
            yield from ((owner, symbol) for owner in self.objects if number in owner.symbols)

    def find(self, name: bytes) -> Iterator[tuple["Object", Symbol]]:
        yield from self.listed(name)
        # Padding symbols are implied, so name_order has only the functions that they precede.
        if name.startswith(PADDING_PREFIX):
            for owner, symbol in self.listed(name.removeprefix(PADDING_PREFIX)):
                if symbol.flags & PADDED:
                    yield owner, owner.padding_of(symbol)


class Object:
    def __init__(self, index: Index, number: int) -> None:
        [record] = index.records("objects", "16I8xIIHBBB3x", number)
        self.index, self.number = index, number
        self.name, self.release = index.text(*record[0:3]), index.text(*record[3:6])
        self.build_id = cut(index.data["build_ids"], *record[6:8])
        self.segments = index.records("segments", "QQQQI", *record[8:10])
        self.sections = index.records("sections", "3IQQHBx", *record[10:12])
        self.regions = index.records("regions", "QII", *record[12:14])
        self.symbols = span(*record[14:16])
        self.flags, self.padding, self.machine, self.function_bits, self.file_bits, self.line_bits = record[16:]
        unwind = index.records("unwind_objects", "4I", number)[0] if self.flags & 1 << 7 else (0, 0, 0, 0)
        self.pages, self.rules = span(*unwind[:2]), span(*unwind[2:])
        self.type_span = index.records("type_objects", "II", number)[0] if self.flags & 1 << 8 else (0, 0)

    def json(self) -> Json:
        return {
            "name": show(self.name),
            "kernel_release": show(self.release),
            "build_id": self.build_id.hex() or None,
            "machine": self.machine,
            "relocatable": bool(self.flags & 8),
            "content_id": bool(self.flags & 16),
            "segments": [
                {"address": hex(address), "memory_size": memory_size, "file_offset": offset, "file_size": file_size}
                for address, memory_size, offset, file_size, _ in self.segments
            ],
            "sections": [
                {"name": show(self.index.text(*name)), "address": hex(at), "size": size, "executable": bool(flags & 4)}
                for *name, at, size, flags, _ in self.sections
            ],
        }

    def address_of(self, file_offset: int) -> int | None:
        for address, _, start, size, _ in self.segments:
            if 0 <= file_offset - start < size:
                return int(address + file_offset - start)
        return None

    def padding_of(self, symbol: Symbol) -> Symbol:
        flags = symbol.flags & ~PADDED
        return Symbol(symbol.address - self.padding, self.padding, 0, flags, PADDING_PREFIX + symbol.name)

    def symbol_at(self, address: int) -> Symbol | None:
        above = bisect_right(self.symbols, address, key=lambda number: self.index.symbol(number).address)
        for symbol in map(self.index.symbol, self.symbols[above:]):
            if symbol.address - address > self.padding:
                break
            if symbol.flags & PADDED:
                return self.padding_of(symbol)
        position = above - 1
        while position >= 0:
            symbol = self.index.symbol(self.symbols[position])
            if address - symbol.address < symbol.extent:
                return symbol
            position = position - symbol.outer if symbol.outer else -1
        return None

    def block_at(self, address: int) -> bytes:
        if not (position := bisect_right(self.regions, address, key=lambda region: region[0])):
            return b""
        base, first, count = self.regions[position - 1]
        if (window := (address - base) // 512) >= count:
            return b""
        [(start,), (end,)] = self.index.records("windows", "I", first + window, 2)
        return cut(self.index.data["blocks"], start, end - start)

    def block_frames(self, address: int) -> Iterator[Json]:
        if not (block := self.block_at(address)):
            return
        header = (9, 9, 10, 17, 18, 5, 5, 5, 5, 5)
        low, high, outer, inlined, far, line, column, call_line, call_column, callee = bit_fields(block, 0, header)
        scope_bits = (outer + inlined).bit_length()
        arrays = {
            "starts": (low + high, [8]),
            "rows": (low + high, [scope_bits, line, column]),
            "outer": (outer, [self.function_bits]),
            "inlined": (inlined, [callee, scope_bits, call_line, call_column]),
            "far": (far, [self.file_bits, self.line_bits]),
        }

        def entry(array: str, number: int) -> list[int]:
            bit = sum(header)
            for name, (count, widths) in arrays.items():
                if name == array:
                    break
                bit += count * sum(widths)
            require(number < count, f"a block's {array} has no entry {number}")
            return bit_fields(block, bit + number * sum(widths), widths)

        after = bisect_right(range(low + high), address % 512, key=lambda n: entry("starts", n)[0] + 256 * (n >= low))
        scope, code, column = entry("rows", after - 1) if after else (0, 0, 0)
        while scope:
            if scope <= outer:
                [function], call = entry("outer", scope - 1), [0, 0, 0]
            else:
                function, *call = entry("inlined", scope - outer - 1)
                require(0 < call[0] < scope, "a calling scope is not below its callee")
            *name, home, base_line, is_start = self.index.row("functions", 6, function)
            file, line = entry("far", code) if code < far else (home, base_line + code - far)
            yield {
                "function": show(self.index.text(*name)),
                "file": show(self.index.string(*self.index.row("files", 2, file))),
                "line": line or None,
                "column": column or None,
                "start_line": base_line if is_start else None,
            }
            scope, code, column = call

    def lookup(self, address: int) -> Json:
        symbol, frames = self.symbol_at(address), list(self.block_frames(address))
        if symbol is None:
            return {"symbol": None, "size": None, "offset": None, "frames": frames}
        name_alone = {"function": show(symbol.name), "file": None, "line": None, "column": None, "start_line": None}
        return symbol.json() | {"offset": address - symbol.address, "frames": frames or [name_alone]}

    def page_rows(self, page: int) -> Iterator[tuple[int, int, int]]:
        """Each row's start, end and number in unwind_rules."""
        index, runs = self.index, self.index.data["unwind_runs"]
        [(address, start)] = index.records("unwind_pages", "QI", page)
        is_last = 12 * (page + 1) == len(index.data["unwind_pages"])
        end = len(runs) if is_last else index.records("unwind_pages", "QI", page + 1)[0][1]
        stream = Stream(cut(runs, start, end - start))
        while not stream.is_at_end():
            length, rule = stream.uleb128(), stream.uleb128()
            if rule:
                yield address, address + length, self.rules[rule - 1]
            address += length

    def unwind_rows(self) -> Iterator[Json]:
        return (self.unwind_row(*row) for page in self.pages for row in self.page_rows(page))

    def unwind_row_at(self, address: int) -> Json | None:
        pages = self.pages
        after = bisect_right(pages, address, key=lambda page: self.index.records("unwind_pages", "QI", page)[0][0])
        rows = self.page_rows(pages[after - 1]) if after else ()
        return next((self.unwind_row(start, end, rule) for start, end, rule in rows if start <= address < end), None)

    def unwind_row(self, start: int, end: int, rule: int) -> Json:
        columns = self.index.row("unwind_rules", 10, rule)
        cfa, cfa_offset, extra, ra, ra_offset, fp, fp_offset, sp, sp_offset, flags = columns
        require(self.machine in REGISTERS, f"has unwind rows for unknown machine {self.machine}")
        stack_pointer, frame_pointer, names = REGISTERS[self.machine]

        def signed(stored: int) -> int:
            return ~(stored // 2) if stored % 2 else stored // 2

        def based(kind: str, register: int, offset: int = 0) -> Json:
            name = names[register] if register < len(names) else f"r{register}"
            return {"kind": kind, "register": name, "offset": signed(offset)}

        def value(column: int, offset: int, own_register: int) -> Json:
            return {
                0: based("register", own_register),
                1: {"kind": "undefined"},
                2: based("register", own_register),
                3: {"kind": "at_cfa", "offset": signed(offset)},
                4: {"kind": "cfa", "offset": signed(offset)},
                5: based("register", column // 16),
                6: based("at_register", column // 16, offset) | {"addend": 0},
            }.get(column % 16, {"kind": "unsupported"})

        return {
            "start": hex(start),
            "end": hex(end),
            "cfa": {
                1: based("register", cfa // 16, cfa_offset),
                2: based("at_register", cfa // 16, cfa_offset) | {"addend": extra},
                3: {"kind": "plt", "offset": signed(cfa_offset), "threshold": extra},
            }.get(cfa % 16, {"kind": "unsupported"}),
            "ra": value(ra, ra_offset, flags // 16),
            "fp": value(fp, fp_offset, frame_pointer),
            "sp": value(sp, sp_offset, stack_pointer) if sp % 16 else {"kind": "cfa", "offset": 0},
            "signal_frame": bool(flags & 1),
            "outermost": ra % 16 == 1,
            "ra_signed": bool(flags & 2),
            "derived": bool(flags & 4),
        }

    def types(self) -> Iterator[Json]:
        for *name, kind, size, first, count in self.index.records("types", "3IIQII", *self.type_span):
            yield {
                "name": show(self.index.text(*name)),
                "kind": {1: "struct", 2: "union"}.get(kind, "other"),
                "size": size,
                "fields": [
                    {
                        "name": show(self.index.text(*texts[:3])),
                        "type": show(self.index.text(*texts[3:])),
                        "offset": bit // 8,
                        "size": None if length == 2**64 - 1 else length,
                        "bit_offset": bit if width else None,
                        "bit_size": width or None,
                    }
                    for *texts, bit, length, width in self.index.records("type_fields", "6IQQI", first, count)
                ],
            }


class Stream:
    """Reads values of varying length: unwind runs, and a snapshot's."""

    def __init__(self, data: bytes) -> None:
        self.data, self.position = data, 0

    def is_at_end(self) -> bool:
        return self.position == len(self.data)

    def take(self, length: int) -> bytes:
        self.position += length
        return cut(self.data, self.position - length, length)

    def uleb128(self) -> int:
        value = shift = 0
        while (byte := self.take(1)[0]) & 128:
            value, shift = value | (byte & 127) << shift, shift + 7
        return value | byte << shift

    def integer(self) -> int:
        [first] = self.take(1)
        require(first <= 253, f"an integer starts with {first}")
        return first if first < 251 else int.from_bytes(self.take(2 << first - 251), "little")

    def address(self) -> str:
        return hex(self.integer())

    def boolean(self) -> bool:
        [byte] = self.take(1)
        require(byte <= 1, f"a boolean is {byte}")
        return byte == 1

    def string(self) -> str:
        return self.take(self.integer()).decode()

    def character(self) -> str:
        first = self.take(1)
        return (first + self.take(sum(first[0] >= lead for lead in (0xC0, 0xE0, 0xF0)))).decode()

    def optional(self, read: Callable[[], T]) -> T | None:
        return read() if self.boolean() else None

    def repeated(self, read: Callable[[], T]) -> list[T]:
        return [read() for _ in range(self.integer())]


class Calls:
    def __init__(self, owner: Object) -> None:
        require(owner.flags & 3 << 17, "has no calls")
        self.owner, self.index = owner, owner.index
        [(self.base, *spans)] = self.index.records("call_objects", "Q22I", owner.number)
        self.twin_code = copy.copy(owner)
        self.twin_code.regions = self.index.records("regions", "QII", *spans[:2])
        *tables, self.streams = (cut(self.index.data["calls"], *spans[at : at + 2]) for at in range(2, 22, 2))
        self.pages, self.sites, self.nodes, self.jumps, _, self.imports, self.twins, self.files, self.functions = (
            [row_of(table, columns, number) for number in range(int.from_bytes(table[:4], "little"))]
            for table, columns in zip(tables, (1, 2, 3, 2, 2, 3, 5, 3, 1), strict=True)
        )

    @staticmethod
    def part(table: list[list[int]], number: int, column: int) -> slice:
        return slice(table[number - 1][column] if number else 0, table[number][column])

    def target(self, target: int, depth: int) -> Json:
        number, kind = divmod(target, 3)
        if kind == 0:
            return {"import": show(self.index.text(*self.imports[number]))}
        node, *name, start = self.twins[number] if kind == 2 else [number, 0, 0, 0, 0]
        entry, _, is_open = self.nodes[node]
        frames = self.twin_code.block_frames(start - 1) if start else self.owner.block_frames(self.base + entry)
        found = {"address": hex(self.base + entry), "twin": show(self.index.text(*name)), "frames": list(frames)}
        if depth == 0 and not is_open:
            jumps = self.jumps[self.part(self.nodes, node, 1)]
            return found | {"tail_calls": [{"at": hex(self.base + at)} | self.target(to, 1) for at, to in jumps]}
        return found

    def callee_at(self, address: int) -> Json | None:
        page, within = divmod(address - self.base, 4096)
        sites = self.sites[self.part(self.pages, page + 1, 0)] if 0 <= page < len(self.pages) - 1 else []
        return next((self.target(target, 0) for at, target in sites if at == within), None)

    def marks(self) -> Iterator[Json]:
        for number, (file, _, _) in enumerate(self.files):
            path = show(self.index.string(*self.index.row("files", 2, file)))
            functions = self.functions[self.part(self.files, number, 1)]
            steps = Stream(zlib.decompress(self.streams[self.part(self.files, number, 2)], -15))
            codes, address, line = Stream(steps.take(int.from_bytes(steps.take(4), "little"))), self.base, 0
            while not codes.is_at_end():
                value, bits = divmod(codes.uleb128(), 4)
                address += steps.uleb128() if bits & 1 else 0
                if bits & 2:
                    name = self.index.text(*self.index.row("functions", 6, *functions[value])[:3])
                    yield {"address": hex(address), "file": path, "function": show(name)}
                else:
                    line = (line + (~(value // 2) if value % 2 else value // 2)) % 2**32
                    yield {"address": hex(address), "file": path, "line": line}


def read_snapshot(data: bytes) -> Json:
    """A binary snapshot, as its JSON form. Python evaluates each display in order, which is the file's."""
    require(data[:8] == b"\x89SYMSNP\n", "not a binary symidx snapshot")
    stream = Stream(data[8:])
    version = int.from_bytes(stream.take(4), "little")
    require(version == 1, f"unknown version {version}")

    def module() -> Json:
        return {
            "name": stream.string(),
            "build_id": stream.optional(stream.string),
            "base": stream.optional(stream.address),
            "size": stream.optional(stream.integer),
            "init_base": stream.optional(stream.address),
            "sections": dict(stream.repeated(lambda: (stream.string(), stream.address()))),
            "out_of_tree": stream.boolean(),
            "loaded_at_ns": stream.optional(stream.integer),
            "unloaded_at_ns": stream.optional(stream.integer),
        }

    def symbol() -> tuple[str, int, str, str]:
        return stream.address(), stream.integer(), stream.character(), stream.string()

    snapshot = {
        "format": "symidx-snapshot",
        "version": version,
        "release": stream.optional(stream.string),
        "build_id": stream.optional(stream.string),
        "stext": stream.optional(stream.address),
        "relative": stream.boolean(),
        "modules": stream.repeated(module),
        "names": stream.repeated(lambda: {"module": stream.string(), "symbols": stream.repeated(symbol)}),
    }
    require(stream.is_at_end(), "has bytes after its last field")
    return snapshot


def parse_hex(query: bytes) -> int:
    require(re.fullmatch(rb"(0x)?[0-9a-fA-F]{1,16}", query), f"the query {show(query) or ''!r} is not a hex number")
    return int(query, 16)


def answers(command: str, data: bytes, module: str | None) -> Iterator[Json | None]:
    if command == "snapshot":
        yield read_snapshot(data)
        return
    index = Index(data)
    chosen = [candidate for candidate in index.objects if module in (None, show(candidate.name))]
    require(chosen, f"has no object named {module}")
    target = chosen[0]
    queries = (line.rstrip(b"\n") for line in sys.stdin.buffer)
    numbers = map(parse_hex, queries)
    match command:
        case "objects":
            yield from map(Object.json, chosen)
        case "lookup":
            yield from map(target.lookup, numbers)
        case "offset":
            yield from ({"address": None if at is None else hex(at)} for at in map(target.address_of, numbers))
        case "find":
            for owner, symbol in (found for name in queries for found in index.find(name) if found[0] in chosen):
                yield symbol.json() | {
                    "module": show(owner.name),
                    "address": hex(symbol.address),
                    "kind": "function" if symbol.flags & CODE else "data",
                    "binding": "weak" if symbol.flags & WEAK else "global" if symbol.flags & GLOBAL else "local",
                }
        case "unwind":
            yield from target.unwind_rows()
        case "rule":
            yield from map(target.unwind_row_at, numbers)
        case "provenance":
            yield {
                "builder_revision": index.builder_revision,
                "first_use": index.is_made_on_first_use,
                "kernel_version": show(index.kernel_version),
            }
        case "call":
            yield from map(Calls(target).callee_at, numbers)
        case "marks":
            yield from Calls(target).marks()
        case "types":
            yield from target.types()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = "objects lookup offset find unwind rule call marks types provenance snapshot"
    parser.add_argument("command", choices=commands.split())
    parser.add_argument("file", type=Path)
    parser.add_argument("--module", help="the object to ask (default: the first; all for objects and find)")
    arguments = parser.parse_args()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # So that `| head` is no error.
    try:
        for answer in answers(arguments.command, arguments.file.read_bytes(), arguments.module):
            print(json.dumps(answer))
    except OSError as error:
        sys.exit(f"reader.py: {arguments.file}: {error.strerror}")
    except (ValueError, IndexError, zlib.error) as error:
        sys.exit(f"reader.py: {arguments.file}: {error}")


if __name__ == "__main__":
    main()
