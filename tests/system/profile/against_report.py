#!/usr/bin/env python3
"""Compares `symidx profile` with `perf report`. It fails unless each function over 1% is within 0.5 points of perf's.

usage: against_report.py PERF RECORDING EVENT FOLDED [MODE]

FOLDED is what `symidx profile --no-inline --full-names --weight samples` wrote, and standard input is what it wrote
with `--format top` and weights by period. At least as many of its stacks must be whole as of perf's.

perf's own unwinders often give up. So with a MODE of `dwarf`, a total may also exceed perf's by the share of perf's
stacks that are not whole. On Rust, perf 7 finishes almost none, and the rest have callers that cannot be, such as
`malloc` above a Rust function. So with a MODE that ends in `+guesses`, only leaves count where perf finishes under
a tenth.
"""

import functools
import re
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

THRESHOLD = 1.0
TOLERANCE = 0.5
# A whole stack starts with one of these.
ROOTS = re.compile(r"_start|_dl_start_user|(__GI_)?_*clone3? start_thread|runtime\.(goexit|mstart|rt0_go)")
# Bare addresses, and the data that perf takes for a caller where Go switches stacks.
NO_FUNCTION = re.compile(r"0x[0-9a-f]+$|0+$|go:|type:")
STACK_SWITCH = re.compile(r" runtime\.(?:mstart|morestack|systemstack|mcall)(?:\.abi0)?\n")
# Its functions have names with this and without, and the C library has the latter too.
VDSO = "__vdso_"
RESPELLINGS = [
    # The suffixes of a function's clones and versions.
    (r"(\.(cold|part|isra|constprop|llvm|lto_priv|abi0)\b.*|@@?[A-Z].*)$", ""),
    (r" \[clone .*", ""),
    # perf gives a variable its offset.
    (r"\+0x[0-9a-f]+$", ""),
    # perf looks a return address up as it is, and this label follows a call.
    ("^_dl_start_user$", "_start"),
    # perf names stubs by their order in a table, and gives some to the symbol before them.
    (r"^(.*@plt|\.plt.*|_init)$", "stubs"),
    # V8's jitdump has other names for the code that is in its own file.
    ("^Builtin:", "Builtins_"),
    (r"^BytecodeHandler:(\w+)\.?(\w*)", r"Builtins_\1\2Handler"),
]
# Self and total.
Shares = tuple[float, float]


def run(*command: str, given: str = "") -> str:
    return subprocess.run(command, input=given, capture_output=True, text=True, errors="replace", check=False).stdout


def spelled(names: list[str]) -> list[str]:
    for pattern, replacement in RESPELLINGS:
        names = [re.sub(pattern, replacement, name) for name in names]
    return run("c++filt", "--no-verbose", given="".join(name + "\n" for name in names)).splitlines()


@functools.cache
def aliases_in(path: str) -> dict[str, list[str]]:
    """For each symbol of a file, or of its debug file, all at its address."""
    if path.startswith("[kernel"):
        listed = Path("/proc/kallsyms").read_text()
    else:
        ids = re.findall(r"Build ID: (..)(\S+)", run("readelf", "-n", path))
        listed = run("nm", path, *(f"/usr/lib/debug/.build-id/{start}/{rest}.debug" for start, rest in ids))
    symbols = re.findall(r"^([0-9a-f]+) [TtWi] (\S+)", listed, re.MULTILINE)
    by_address = defaultdict(list)
    for address, name in symbols:
        by_address[address].append(name)
    return {name: by_address[address] for address, name in symbols}


def perf_rows(perf: str, recording: str, event: str) -> list[tuple[str, str, Shares]]:
    """Each symbol's file, name and shares."""
    options = "--stdio --no-group --children --no-inline --no-demangle -g none --sort dso,sym -v -t \x1f".split(" ")
    report = run(perf, "report", "--force", "-i", recording, *options)
    (section,) = (it for it in report.split("# Samples: ")[1:] if f"'{event}" in it.split("\n")[0])
    rows = []
    for line in section.splitlines():
        if not line.startswith("#") and "\x1f" in line:
            *shares, path, symbol = (cell.strip() for cell in line.split("\x1f"))
            name = re.split(r"\[[.k]\] ", symbol, maxsplit=1)[-1]
            if not NO_FUNCTION.match(name):
                name = VDSO + name.removeprefix(VDSO) if path == "[vdso]" else name
                rows.append((path, name, (float(shares[-1].rstrip("%")), float(shares[0].rstrip("%")))))
    return rows


def script_rows(perf: str, recording: str, event: str) -> list[tuple[str, str, Shares]]:
    """The same from `perf script`, for the pipe form, of which no release of perf reports totals."""
    text = run(perf, "script", "-i", recording, "--no-inline", "--no-demangle", "-F", "period,event,ip,sym,dso")
    selves, totals = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for sample in text.strip().split("\n\n") if "\n\n" in text else text.splitlines():
        period, name, *_ = sample.split()
        stack = re.findall(r"[0-9a-f]+ (\S+) \((.*)\)$", sample, re.MULTILINE)
        if name.startswith(event):
            selves[stack[0]] += int(period)
            totals.update({frame: int(period) for frame in stack if frame[0] != "[unknown]"})
    share = 100 / selves.total()
    return [(path, name, (selves[name, path] * share, total * share)) for (name, path), total in totals.items()]


def own_rows(table: str) -> dict[str, list[Shares]]:
    rows = re.findall(r"^ +([\d.]+)% +\d+ +([\d.]+)% +\d+ +(\S+) +([^\[ ].*)$", table, re.MULTILINE)
    names = [VDSO + name.removeprefix(VDSO) if module == "vdso" else name for _, _, module, name in rows]
    by_name = defaultdict(list)
    for name, (own, total, *_) in zip(spelled(names), rows, strict=True):
        by_name[name].append((float(own), float(total)))
    return by_name


def distance(ours: list[Shares], theirs: list[Shares], unknown: float = 0) -> float:
    """Where symbols are parts of one function, a stack may have several, so their totals give only bounds.

    perf's totals may lack up to `unknown`.
    """
    selves = [sum(own for own, _ in rows) for rows in (ours, theirs)]
    least = [max((total for _, total in rows), default=0) for rows in (ours, theirs)]
    most = [sum(total for _, total in rows) for rows in (ours, theirs)]
    return max(abs(selves[0] - selves[1]), least[0] - most[1] - unknown, least[1] - most[0])


def count_whole(perf: str, recording: str, event: str, folded: str) -> tuple[int, int, int]:
    """How many of our stacks are whole, how many of perf's are, and how many there are."""
    text = run(perf, "script", "--force", "-i", recording, "--no-inline", "-F", "event,ip,sym")
    samples = (sample.split() for sample in text.split("\n\n") if sample.lstrip().startswith(event))
    lines = (line.rsplit(" ", 1) for line in Path(folded).read_text().splitlines())
    stacks = [(" ".join(stack.split(";")[1:3]), int(count)) for stack, count in lines]
    ours = sum(count for start, count in stacks if ROOTS.match(start))
    theirs = sum(bool(ROOTS.match(" ".join(words[:-4:-2]))) for words in samples)
    return ours, theirs, sum(count for _, count in stacks)


def past_stack_switches(perf: str, recording: str) -> dict[str, float]:
    """The shares that perf finds only past the end of a Go stack. It reads stale slots there, so some are variables."""
    text = run(perf, "script", "--force", "-i", recording, "--no-inline", "-F", "ip,sym")
    samples = text.strip().split("\n\n")
    names: list[str] = []
    for own, *rest in (STACK_SWITCH.split(sample, maxsplit=1) for sample in samples):
        names += set("".join(rest).split()[1::2]) - set(own.split())
    return {name: 100 * count / len(samples) for name, count in Counter(spelled(names)).items()}


def main(perf: str, recording: str, event: str, folded: str, mode: str = "") -> None:
    ours = own_rows(sys.stdin.read())
    rows = (script_rows if recording == "pipe.data" else perf_rows)(perf, recording, event)
    theirs = defaultdict(list)
    for name, (path, symbol, shares) in zip(spelled([row[1] for row in rows]), rows, strict=True):
        others = [] if name in ours else spelled(aliases_in(path).get(symbol, []))
        theirs[next((other for other in others if other in ours), name)].append(shares)
    if mode.startswith("dwarf"):
        stale = past_stack_switches(perf, recording)
        for name in stale.keys() & theirs.keys():
            theirs[name] = [(leaf, max(leaf, total - stale[name])) for leaf, total in theirs[name]]
    large = {name for side in (ours, theirs) for name, found in side.items() if max(map(max, found)) > THRESHOLD}
    pairs = {name: (ours.get(name, []), theirs.get(name, [])) for name in sorted(large)}
    whole, perfs_whole, count = count_whole(perf, recording, event, folded)
    unknown = 100 * (1 - perfs_whole / count) if mode.startswith("dwarf") else 0
    if mode.endswith("+guesses") and unknown > 90:
        pairs = {name: (own, [(leaf, leaf) for leaf, _ in rows]) for name, (own, rows) in pairs.items()}
    wrong = [name for name, pair in pairs.items() if distance(*pair, unknown) > TOLERANCE]
    print(f"{len(large)} functions, at most {max(distance(*pair) for pair in pairs.values()):.2f} apart;", end=" ")
    print(f"of {count} stacks, {whole} are whole, and {perfs_whole} of perf's")
    for name in wrong:
        print(f"{name}: {pairs[name][0]} here, and {pairs[name][1]} to perf")
    if wrong or whole < perfs_whole:
        sys.exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
