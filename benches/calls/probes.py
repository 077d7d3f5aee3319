"""Compares `find --probe` with `perf probe -D` on a seeded sample of a kernel's inlined functions and lines.

Usage: probes.py SYMIDX INDEX VMLINUX COUNT
"""

import json
import random
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

symidx, index, vmlinux, count = sys.argv[1:]


def run(*words: str, given: str = "") -> tuple[str, float]:
    start = time.perf_counter()
    done = subprocess.run(words, input=given, text=True, capture_output=True, check=False)
    return done.stdout, time.perf_counter() - start


named: dict[str, list[int]] = {}
for at, _kind, name in (line.split()[:3] for line in run("nm", "--defined-only", vmlinux)[0].splitlines()):
    # perf may call a clone by its function's name.
    for spelling in {name, name.split(".")[0]}:
        named.setdefault(spelling, []).append(int(at, 16))
symbols = {name: places[0] for name, places in named.items()}
dice = random.Random(1)
addresses = "".join(f"{dice.randrange(symbols['_stext'], symbols['_etext']):#x}\n" for _ in range(20 * int(count)))
frames = [
    json.loads(line)["frames"] for line in run(symidx, "lookup", "--json", index, given=addresses)[0].splitlines()
]
functions = sorted({frame["function"] for chain in frames for frame in chain[:-1]})
outer = [chain[-1] for chain in frames if chain and chain[-1]["line"] and chain[-1]["file"].endswith(".c")]
lines = sorted({f"{'/'.join(frame['file'].split('/')[-2:])}:{frame['line']}" for frame in outer})
sample = dice.sample(functions, int(count) // 2) + dice.sample(lines, int(count) // 2)


def compare(pattern: str) -> tuple[str, set[int], set[int], float, float]:
    ours, own_time = run(symidx, "find", index, pattern, "--inlined", "--probe", "kprobe", "--json")
    theirs, time_of_perf = run("perf", "probe", "-k", vmlinux, "--max-probes=100000", "-D", pattern)
    own = {int(json.loads(line)["address"], 16) for line in ours.splitlines()}
    # perf does not say which of several functions of one name it means.
    sites = re.findall(r"^p:\S+ (\S+)\+(\d+)", theirs, re.MULTILINE)
    meant = [{at + int(offset) for at in named.get(name, [0])} for name, offset in sites]
    other = {at for places in meant for at in places & own or places}
    # A kernel has freed its init code.
    other = {at for at in other if at < symbols["_etext"]}
    return pattern, own, other, own_time, time_of_perf


def functions_at(sites: set[int]) -> set[str]:
    answers = run(symidx, "lookup", "--json", index, *map(hex, sites))[0].splitlines()
    return {json.loads(line)["frames"][-1]["function"] for line in answers}


with ThreadPoolExecutor(2) as pool:
    results = list(pool.map(compare, sample))
repeats = 0
for pattern, own, other, *_ in results:
    if other and own != other:
        # A further site in a function that has one, or in a piece of it, counts one pass through the code twice.
        if own < other and functions_at(other - own) <= functions_at(own):
            repeats += 1
            continue
        ours, theirs = ([hex(at) for at in sorted(only)[:3]] for only in (own - other, other - own))
        print(f"{pattern}: {len(own)} sites, and {len(other)} by perf; only here {ours}; only by perf {theirs}")
print(f"perf has the same sites, and more in the same functions: {repeats}")
print(f"equal: {sum(it[1] == it[2] for it in results)} of {len(results)}")
print(f"perf has no site: {sum(bool(it[1]) and not it[2] for it in results)}")
own_time, time_of_perf = statistics.median(it[3] for it in results), statistics.median(it[4] for it in results)
print(f"median: {own_time * 1000:.1f} ms, and {time_of_perf * 1000:.0f} ms by perf")
