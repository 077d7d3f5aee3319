#!/usr/bin/env python3
"""Puts generated flags and requests to each original and its drop-in, and prints where they differ.

usage: compare.py TOOL [SEED]

It compiles its fixtures into the current folder, and runs the symidx on the PATH. It compares standard
output, standard error and the exit status. Whatever it leaves out is listed in the drop-in's --help.
"""

import difflib
import json
import os
import random
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ORIGINALS = {
    "addr2line": "addr2line",
    "llvm-symbolizer": "llvm-symbolizer-22",
    "llvm-addr2line": "llvm-addr2line-22",
}
RUNS_PER_FIXTURE = 8
REQUESTS_PER_RUN = 60

# GNU addr2line 2.40 misreads the file numbers of DWARF 5.
BUILDS = {
    "gcc-c": "gcc -O2 -gdwarf-4 program.c",
    "gcc-cc": "g++ -O1 -gdwarf-4 program.cc",
    "clang-c": "clang-22 -O2 -gdwarf-{version} -gdwarf-aranges program.c",
    "clang-cc": "clang++-22 -O1 -gdwarf-{version} -gdwarf-aranges program.cc",
    "names-c": "gcc -O2 program.c",
    "names-cc": "g++ -O2 program.cc",
    "names-arm": "arm-linux-gnueabihf-gcc -O2 -mthumb program.c",
    "object": "gcc -O1 -gdwarf-4 -c unit.c",
    "names-object": "gcc -O1 -c unit.c",
}
# Each is a fixture without its symbol table.
STRIPPED = {"stripped-c": "names-c", "stripped-cc": "names-cc"}
NOT_OBJECTS = ["absent", "empty", "program.c", "include", "archive.a"]

# A run takes at most two spellings from each row.
GNU_FLAGS = [
    ["-a", "--addresses", "--addr"],
    ["-f", "--functions", "-fs"],
    ["-i", "--inlines", "-fi"],
    ["-p", "--pretty-print"],
    ["-s", "--basenames"],
    ["-C", "--demangle", "--demangle=gnu-v3"],
    ["-r", "-R", "--no-recurse-limit", "--recurse-limit"],
]
LLVM_FLAGS = [
    ["-a", "--addresses", "--print-address"],
    ["-f", "--functions", "-f=none", "--functions=short", "--functions=linkage", "--functions=other"],
    ["-i", "--inlines", "--inlining", "--inlining=true", "--inlining=false", "--no-inlines"],
    ["-C", "--demangle", "--no-demangle", "-demangle=false", "-demangle=true"],
    ["-p", "--pretty-print", "-ap"],
    ["-s", "--basenames", "--relativenames"],
    ["--output-style=GNU", "--output-style=JSON", "--output-style=LLVM", "--output-style=other"],
    ["--verbose", "--print-source-context-lines=1", "--print-source-context-lines=4"],
    ["--debuginfod", "--no-debuginfod", "--default-arch=x86_64", "--cache-size=0", "--relative-address"],
    ["--skip-line-zero", "--no-untag-addresses", "--color=never", "--disable-gsym"],
]
GNU_ODDITIES = ["", "0x", "0xffffffffffffffff", "  0x7fffffff z", "7fffffffz", "no_such_name+4"]
LLVM_ODDITIES = ["", ",", "no_such_name", "main+x", "+1", "7fz", "0x", "FILE:other 1"]
UNPLACED_ODDITIES = ["lonely", '"unclosed 1', "BUILDID:zz 1", "BUILDID:abc 1", "FILE:FILE:a 1"]


@dataclass
class Symbol:
    name: str
    start: int
    size: int


@dataclass
class Fixture:
    path: str
    functions: list[Symbol]
    variables: list[Symbol]


@dataclass
class Run:
    arguments: list[str]
    lines: list[str]
    environment: dict[str, str]


def shell(command: str) -> str:
    return subprocess.check_output(command, shell=True, text=True)


def fixture(path: str, symbols_from: str) -> Fixture:
    rows = [line.split() for line in shell(f"llvm-nm-22 -S --defined-only {symbols_from}").splitlines()]

    def sized(kinds: str) -> list[Symbol]:
        found = [Symbol(row[3], int(row[0], 16), int(row[1], 16)) for row in rows if row[2] in kinds]
        return [symbol for symbol in found if symbol.size]

    return Fixture(path, sized("TtW"), sized("DdBbRrVu"))


def build_fixtures(tool: str) -> list[Fixture]:
    shutil.copytree(Path(__file__).parent / "sources", ".", dirs_exist_ok=True)
    for path, command in BUILDS.items():
        shell(f"{command.format(version=4 if tool == 'addr2line' else 5)} -Iinclude -o {path}")
    for path, whole in STRIPPED.items():
        shell(f"strip {whole} -o {path}")
    shell(": >empty; ar rc archive.a object")
    return [fixture(path, STRIPPED.get(path, path)) for path in [*BUILDS, *STRIPPED]]


def some_flags(rng: random.Random, rows: list[list[str]]) -> list[str]:
    flags = [flag for row in rows for flag in rng.choices(row, k=rng.choice([0, 0, 1, 1, 2]))]
    rng.shuffle(flags)
    return flags


def gnu_request(rng: random.Random, target: Fixture) -> str:
    symbol = rng.choice(target.functions)
    offset = rng.randrange(symbol.size)
    address = symbol.start + offset
    by_address = [f"{address:x}", f"{address:#x}", f"0X{address:016X}", f" {address:x} more"]
    # GNU counts from a Thumb function's odd address.
    by_name = [f"{symbol.name}+{offset}", f"{symbol.name} + {offset:#x}"] if "arm" not in target.path else []
    # What is no address stands for 0 there, where an object file has code.
    odd = [rng.choice(GNU_ODDITIES)] if "object" not in target.path else []
    return rng.choice(by_address + by_name + odd)


def llvm_request(rng: random.Random, tool: str, target: Fixture, module: str, slide: int) -> str:
    is_data = bool(target.variables) and rng.random() < 0.2
    symbol = rng.choice(target.variables if is_data else target.functions)
    offset = rng.randrange(symbol.size)
    address = symbol.start + offset + slide
    subjects = [f"{address:#x}", f"0X{address:X} more"]
    subjects += [f"{address}", f"0{address:o}"] if tool == "llvm-symbolizer" else [f"{address:x}"]
    if is_data:
        return f"DATA {module}{rng.choice(subjects)}"
    # LLVM knows only one of the names of a place.
    if sum(other.start == symbol.start for other in target.functions) == 1:
        subjects.append(f"{symbol.name}+{offset:#x}")
    if rng.random() < 0.1:
        return f"{module}{rng.choice(LLVM_ODDITIES)}".strip()
    return f"{rng.choice(['', 'CODE '])}{module}{rng.choice(subjects)}"


def generate(rng: random.Random, tool: str, target: Fixture) -> Run:
    path = target.path
    naming = rng.choice([["-e", path], [f"--exe={path}"], [f"-e{path}"]])
    if tool == "addr2line":
        flags = some_flags(rng, GNU_FLAGS)
        lines = [gnu_request(rng, target) for _ in range(REQUESTS_PER_RUN)]
    else:
        slide = rng.choice([0, 0, 0x1000])
        flags = some_flags(rng, LLVM_FLAGS) + [f"--adjust-vma={slide:#x}"] * bool(slide)
        if "object" in path:
            flags = [flag for flag in flags if flag != "--relativenames"]
        module = rng.choice(["", "", f"{path} ", f'"{path}" ', f"FILE:'{path}' "])
        lines = [llvm_request(rng, tool, target, module, slide) for _ in range(REQUESTS_PER_RUN)]
        if module:
            naming = []
            lines += [f"{rng.choice(['', 'DATA ', 'FRAME '])}{rng.choice(NOT_OBJECTS)} 1" for _ in range(6)]
            lines += UNPLACED_ODDITIES
    return deliver(rng, tool, flags, naming, lines)


def deliver(rng: random.Random, tool: str, flags: list[str], naming: list[str], lines: list[str]) -> Run:
    """Passes the first flags in a response file or a variable, and the requests in either way."""
    cut = rng.randint(0, len(flags))
    first, environment = flags[:cut], {}
    route = rng.choice(["arguments", "file", "variable"])
    if route == "file":
        Path("flags").write_text("\n".join(f'"{flag}"' for flag in first))
        first = ["@flags"]
    elif route == "variable" and tool != "addr2line":
        environment, first = {tool.upper().replace("-", "_") + "_OPTS": " ".join(first)}, []
    arguments = first + flags[cut:] + naming
    return Run(arguments + lines, [], environment) if rng.random() < 0.25 else Run(arguments, lines, environment)


def without_known_differences(text: str, fixture_path: str) -> str:
    text = re.sub(r" \(discriminator \d+\)|  Discriminator: \d+\n", "", text)
    text = re.sub(r'("Discriminator": ?)\d+', r"\g<1>0", text)
    if "names" not in fixture_path:
        # An index has no address for an inlined call or a function in pieces.
        text = re.sub(r'  Function start address: \w+\n|(?<="StartAddress":) ?"\w*"', "", text)
    if "clang" in fixture_path:
        # An inlined call's code may have no line, and then nothing tells where the function is declared.
        text = re.sub(r'  Function start filename: .*\n|(?<="StartFileName":) ?"[^"]*"', "", text)
    if fixture_path in ("gcc-c", "gcc-cc", "clang-cc"):
        # LLVM misses the declarations of some of their variables.
        text = re.sub(r"(?m)^(\d+ \d+\n).*:(\d+|\?)$", r"\1", text)
    if fixture_path == "clang-cc":
        # GNU takes a constructor's name from its declaration, and no symbol has that name.
        text = re.sub(r"C4E(?=[iv])", "C2E", text)
    return text


def outcome(program: str, tool: str, run: Run, fixture_path: str) -> list[str]:
    done = subprocess.run(
        [tool, *run.arguments],
        executable=program,
        input="".join(f"{line}\n" for line in run.lines),
        # In one store, a stripped file would find the index of the whole one.
        env=os.environ | run.environment | {"SYMIDX_STORE": f"store/{fixture_path}"},
        capture_output=True,
        text=True,
        check=False,
    )
    output = without_known_differences(done.stdout, fixture_path)
    return [*output.splitlines(), "standard error:", *done.stderr.splitlines(), f"status {done.returncode}"]


def agree(tool: str, run: Run, fixture_path: str) -> bool:
    theirs, ours = (outcome(program, tool, run, fixture_path) for program in (ORIGINALS[tool], "symidx"))
    if theirs != ours:
        print(f"{fixture_path}: {json.dumps(run.environment)} {tool} {run.arguments[:16]}")
        print(*list(difflib.unified_diff(theirs, ours, "original", "drop-in", lineterm="", n=1))[:14], sep="\n")
    return theirs == ours


def main() -> None:
    tool = sys.argv[1]
    rng = random.Random(int(sys.argv[2]) if len(sys.argv) > 2 else 0)
    results = [
        agree(tool, generate(rng, tool, target), target.path)
        for target in build_fixtures(tool)
        for _ in range(RUNS_PER_FIXTURE)
    ]
    styles = [[]] if tool == "addr2line" else [[], ["--output-style=JSON"]]
    results += [agree(tool, Run([*style, "-e", path], ["1"], {}), path) for path in NOT_OBJECTS for style in styles]
    print(f"{sum(results)} of {len(results)} runs agree")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
