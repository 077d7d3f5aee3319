"""Compares `symidx stack --json`, on standard input, with gdb and eu-stack.

usage: against_debuggers.py PROGRAM CORE [DEBUG_DIR]
Each thread must have the addresses that one of them gives, and each address the lines that one of them gives.
"""

import json
import os
import re
import subprocess
import sys

IN_GDB = """
import gdb, json
threads = {}
for thread in gdb.selected_inferior().threads():
    thread.switch()
    frame, frames, lines = gdb.newest_frame(), [], []
    while frame:
        place = frame.find_sal()
        lines += [f"{place.symtab.filename.split('/')[-1]}:{place.line}"] if place.symtab and place.line else []
        if frame.type() != gdb.INLINE_FRAME:
            frames += [] if frame.type() == gdb.TAILCALL_FRAME else [(frame.pc(), lines)]
            lines = []
        frame = frame.older()
    threads[thread.ptid[1]] = frames
print("THREADS", json.dumps(threads))
"""


def output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def of_gdb(program: str, core: str, debug: str) -> dict[int, list[tuple[int, list[str]]]]:
    settings = ["auto-load off", "backtrace past-main", "backtrace past-entry", f"debug-file-directory {debug}"]
    before = [word for setting in settings for word in ("-iex", f"set {setting}")]
    text = output("gdb-multiarch", "-nx", "-batch", *before, "-ex", f"python exec({IN_GDB!r})", program, core)
    return {int(tid): frames for tid, frames in json.loads(text.split("THREADS")[1]).items()}


def of_eu_stack(program: str, core: str, debug: str) -> tuple[dict[int, list[int]], dict[int, list[str]]]:
    common = ["eu-stack", "-n0", "--debuginfo-path", debug, "-e", program, "--core", core]
    addresses = {}
    lines: dict[int, list[str]] = {}
    for tid, text in re.findall(r"TID (\d+):\n((?:[# ].*\n)*)", output(*common, "-q")):
        addresses[int(tid)] = [int(address, 16) for address in re.findall(r"#\d+ +(0x\w+)", text)]
    for address, place in re.findall(r"#\d+ +(0x\w+).*\n +(\S+?:\d+)", output(*common, "-is")):
        lines.setdefault(int(address, 16), []).append(os.path.basename(place))
    return addresses, lines


def main() -> None:
    program, core, debug = [*sys.argv[1:], "/usr/lib/debug"][:3]
    gdb = of_gdb(program, core, debug)
    eu_addresses, eu_lines = of_eu_stack(program, core, debug)
    threads = [json.loads(line) for line in sys.stdin]
    assert sorted(thread["tid"] for thread in threads) == sorted(gdb)
    by_gdb: dict[int, list[list[str]]] = {}
    for address, lines in (frame for frames in gdb.values() for frame in frames):
        by_gdb.setdefault(address, []).append(lines)
    with_lines = 0
    for thread in threads:
        # Those are not on the stack, and gdb's are left out too.
        thread["stack"] = [frame for frame in thread["stack"] if frame["kind"] != "tail_call"]
        addresses = [int(frame["address"], 16) for frame in thread["stack"]]
        # Past a stack that ends in a null, gdb goes on with whatever lies there.
        theirs = [[address for address, _ in gdb[thread["tid"]]], eu_addresses.get(thread["tid"], [])]
        theirs += [it[: it.index(0, 1)] for it in theirs if 0 in it[1:]]
        assert addresses in theirs and not thread["truncated"], (thread, [[hex(a) for a in it] for it in theirs])
        for address, frame in zip(addresses, thread["stack"], strict=True):
            lines = [f"{os.path.basename(it['file'])}:{it['line']}" for it in frame["frames"] if it["line"]]
            is_eu_stacks = lines and lines == eu_lines.get(address, [])[: len(lines)]
            assert lines in by_gdb.get(address, []) or is_eu_stacks, (frame, by_gdb.get(address), eu_lines.get(address))
            with_lines += bool(lines)
    print(len(threads), with_lines)


main()
