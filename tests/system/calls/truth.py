"""Generates programs whose threads record their own calls, and compares `symidx stack` and gdb with that record.

Usage: truth.py SEED COMPILER FLAGS...   It prints its counts as JSON.
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Lines = dict[tuple[int, int | None], int]
Frame = tuple[set[int | None], int | None, bool, str | None]

COUNT, THREADS = 60, 120
# The last functions are in a library, and the two files before it are linked together.
FILES = ["one.c", "two.c", "library.c"]
MAIN = r"""
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include "all.h"
pthread_barrier_t all;
static void *run(void *script) {
    struct state own = {script};
    own.start = own.end = calloc(200, sizeof(int)); own.barrier = &all;
    *own.end++ = *own.script;
    return (void *)(long)(table[*own.script++](&own) + 1);
}
int main(void) {
    pthread_barrier_init(&all, 0, THREADS + 1);
    for (int at = 0; at < THREADS; at++) { pthread_t it; pthread_create(&it, 0, run, scripts[at]); }
    pthread_barrier_wait(&all);
    fflush(stdout); usleep(100000); abort();
}
"""
STOP = r"""
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
#include "all.h"
__attribute__((noinline)) int stop(struct state *own) {
    flockfile(stdout); printf("TRUTH %d", gettid());
    for (int *at = own->start; at < own->end; at++) printf(" %d", *at);
    puts(""); funlockfile(stdout);
    pthread_barrier_wait(own->barrier);
    return pause() + 1;
}
"""


def generate(seed: int) -> Lines:
    """Returns the line of each call, by its function and its callee."""
    dice = random.Random(seed)
    bodies: list[list[tuple[int, str]]] = []
    lines: Lines = {}
    for own in range(COUNT):
        later = range(own + 3, COUNT)
        # Calls in circles only in every other program, since they leave few chains that are certain.
        callees = dice.sample(later, min(len(later), dice.randint(1, 3)))
        callees += [own - 2] if seed % 2 and own % 9 == 8 and own // 20 == (own - 2) // 20 else []
        body = [(callee, dice.choices(["tail", "call", "pointer"], [9, 9, 1])[0]) for callee in callees]
        bodies.append(bodies[-1] if own % 3 == 2 and dice.random() < 0.7 else body)
    texts = {name: ['#include "all.h"'] for name in FILES}
    for own, body in enumerate(bodies):
        text = texts[FILES[own * 3 // COUNT]]
        text += [f"{'' if own % 7 == 0 else '__attribute__((noinline)) '}int f{own}(struct state *own) {{"]
        text += ["    int choice = *own->script++;"]
        for choice, (callee, how) in enumerate(body):
            call = f"own->next = f{callee}, own->next" if how == "pointer" else f"f{callee}"
            text += [f"    if (choice == {choice}) {{ *own->end++ = {callee};"]
            text += [f"        return {call}(own){' * 3' if how == 'call' else ''}; }}"]
            lines[own, callee] = len(text)
        text += ["    return stop(own) + 1;", "}"]
        lines[own, None] = len(text) - 1
    scripts = []
    for _ in range(THREADS):
        own = dice.randrange(COUNT // 3)
        script = [own]
        while bodies[own] and len(script) < 30 and dice.random() < 0.9:
            script.append(dice.randrange(len(bodies[own])))
            own = bodies[own][script[-1]][0]
        scripts.append("{" + ",".join(map(str, [*script, 9])) + "}")
    names = [f"f{own}" for own in range(COUNT)]
    header = "struct state; typedef int step(struct state *);\n"
    header += "struct state { int *script, *start, *end; void *barrier; step *volatile next; };\n"
    Path("all.h").write_text(header + f"step stop, {', '.join(names)};\n")
    for name, text in texts.items():
        Path(name).write_text("\n".join(text) + "\n")
    tables = f"step *table[] = {{{', '.join(names[: COUNT // 3])}}};\nint scripts[][32] = {{{', '.join(scripts)}}};\n"
    Path("main.c").write_text(MAIN.replace("pthread_barrier_t all;", tables + "pthread_barrier_t all;"))
    Path("stop.c").write_text(STOP)
    return lines


def run(*words: str) -> str:
    return subprocess.run(words, check=True, text=True, stdout=subprocess.PIPE).stdout


def number(name: str | None) -> int | None:
    return int(found[1]) if (found := re.match(r"f(\d+)\b", name or "")) else None


def frames_of(thread: dict[str, Any]) -> Iterator[Frame]:
    """Outermost first: the functions that each may be, its line if it must be right, and whether it is a tail call."""
    for answer in reversed(thread["stack"]):
        is_hidden = answer["kind"] == "tail_call"
        for frame in reversed(answer["frames"]):
            if number(frame["function"]) is not None and "folded" not in answer:
                yield {number(frame["function"])}, frame["line"], is_hidden, answer["symbol"]
            elif frame is answer["frames"][-1] and number(frame["function"]) is not None:
                yield set(map(number, [frame["function"], answer["symbol"], *answer["folded"]])), None, is_hidden, None


def without_thunks(frames: Iterator[Frame], lines: Lines) -> list[Frame]:
    """gcc splits a function, or makes it call an equal one. Its DWARF then has a call that the source lacks."""
    kept: list[Frame] = []
    for frame in frames:
        outer = kept[-1] if kept and kept[-1][3] and kept[-1][3] == frame[3] else None
        callees = [[callee for own, callee in lines if own in it[0]] for it in (outer or frame, frame)]
        if outer and callees[0] == callees[1]:
            kept[-1] = (outer[0], frame[1] if frame[0] == outer[0] else None, *outer[2:])
        else:
            kept.append(frame)
    return kept


def main() -> None:
    seed, *compiler = sys.argv[1:]
    lines = generate(int(seed))
    build = [*compiler, "-g", "-O2", "-ffunction-sections", "-pthread", f"-DTHREADS={THREADS}"]
    run(*build, "-shared", "-fPIC", "-Wl,-Bsymbolic", "library.c", "stop.c", "-o", "libmore.so")
    run(*build, "main.c", "one.c", "two.c", "./libmore.so", "-o", "app")
    commands = ["run >truth", "gcore core", "thread apply all bt"]
    gdb = run("gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", *(f"-ex={it}" for it in commands), "app")
    # Each frame's function and line, outermost first.
    by_gdb = {
        int(tid): [(int(own), int(line)) for own, line in re.findall(r"\bf(\d+) \(.*:(\d+)\n", stack)][::-1]
        for tid, stack in re.findall(r"\(LWP (\d+)\)[^\n]*:\n((?:#.*\n)+)", gdb)
    }
    records = map(str.split, Path("truth").read_text().splitlines())
    truths = {int(tid): list(map(int, calls)) for _, tid, *calls in records}
    at_address = Counter(line.split()[0] + name for name in ("app", "libmore.so") for line in symbols(name))
    twins = {
        line.split()[2]
        for name in ("app", "libmore.so")
        for line in symbols(name)
        if at_address[line.split()[0] + name] > 1
    }
    counts = Counter(stacks=0, tail_calls=0, twins=0, twins_by_default=0, wrong=0, only_in_gdb=0)
    with_calls = run("symidx", "stack", "--json", "core").splitlines()
    # Without the debug info, there is only the index that was added.
    os.environ["SYMIDX_STORE"] = tempfile.mkdtemp(dir=".")
    run("symidx", "store", "add", "app", "libmore.so")
    run("strip", "-g", "app", "libmore.so")
    by_default = run("symidx", "stack", "--json", "core").splitlines()
    for position, thread in enumerate(map(json.loads, with_calls + by_default)):
        if (calls := truths.get(thread["tid"])) is None:
            continue
        truth = [(own, lines[own, callee]) for own, callee in zip(calls, [*calls[1:], None], strict=True)]
        frames, rest = without_thunks(frames_of(thread), lines), iter(truth)
        # The line of any other frame is the compiler's, which may merge two.
        claims = [(names, line if is_hidden or own in twins else None) for names, line, is_hidden, own in frames]
        is_right = all(any(own in it[0] and it[1] in (None, line) for own, line in rest) for it in claims)
        is_whole, is_whole_in_gdb = len(frames) == len(truth), by_gdb[thread["tid"]] == truth
        picked, has_calls = sum(it[3] in twins for it in frames), position < len(with_calls)
        # Where nothing shows which twin a frame is, gdb takes the one that the linker kept, and may be lucky.
        is_guess = any(len(it[0]) > 1 for it in frames)
        is_behind = has_calls and is_whole_in_gdb and not is_whole and not is_guess
        counts.update(wrong=not is_right, only_in_gdb=is_behind, tail_calls=sum(it[2] for it in frames))
        if has_calls:
            counts.update(stacks=1, twins=picked, whole=is_whole, whole_in_gdb=is_whole_in_gdb)
        else:
            counts.update(twins_by_default=picked)
        if not is_right or is_behind:
            print(f"{thread['tid']}: true {truth}\n  ours {frames}\n  gdb {by_gdb[thread['tid']]}", file=sys.stderr)
    print(json.dumps(counts))


def symbols(name: str) -> list[str]:
    return [line for line in run("nm", name).splitlines() if re.search(r" [Tt] f\d+$", line)]


main()
