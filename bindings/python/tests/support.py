"""What the tests share. `scripts/system-tests bindings::python` installs the wheel and runs them."""

import atexit
import functools
import json
import os
import shlex
import subprocess
import tempfile
import unittest
import warnings
from pathlib import Path

SOURCE = Path(__file__).with_name("shapes.cc").resolve()
SHARED = tempfile.TemporaryDirectory()
atexit.register(SHARED.cleanup)


def sh(script, given=b""):
    done = subprocess.run(["bash", "-euo", "pipefail", "-c", script], input=given, capture_output=True, check=False)
    assert done.returncode == 0, f"{script}: {done.stderr.decode(errors='replace')}"
    return done.stdout


def command(*arguments, given=b""):
    return sh(shlex.join(["symidx", *map(str, arguments)]), given)


def json_lines(output):
    return [json.loads(line) for line in output.splitlines()]


@functools.cache
def program():
    path = Path(SHARED.name, "shapes")
    sh(f"g++ -g -O2 -Wl,--build-id '{SOURCE}' -o '{path}'")
    return path


def make_kernel_tree():
    """The least that `build-kernel` takes for a kernel and a module, in the folder `tree`."""
    Path("image.c").write_text(
        'const char linux_banner[] = "Linux version 6.1.0-small (a@b) #1\\n";\n'
        '__attribute__((section("__param"))) int parameter = 1;\n'
        '__attribute__((section(".init.text"))) void _stext(void) {}\n'
    )
    Path("small.c").write_text(
        '__attribute__((section(".gnu.linkonce.this_module"))) int this_module = 1;\n'
        "int in_module(void) { return 1; }\n"
    )
    sh("mkdir tree; cc -g -nostdlib -static -Wl,-e_stext image.c -o tree/vmlinux; cc -g -c small.c -o tree/small.ko")


def bundle():
    return os.environ["SYMIDX_TEST_BUNDLE"]


def line_of(text):
    return next(number for number, line in enumerate(SOURCE.read_text().splitlines(), 1) if text in line)


def nm(path, name):
    return int(sh(f"nm '{path}' | awk '$3 == \"{name}\" {{ print $1 }}'"), 16)


def attributes(thing, names):
    """The attributes of an answer, a match or a frame, spelled as the command's JSON has them."""

    def spell(name, value):
        if value is None:
            return None
        if name in ("address", "end") or (name == "query" and isinstance(value, int)):
            return hex(value)
        if name == "frames":
            return [attributes(frame, FRAME) for frame in value]
        if name == "candidates":
            return [attributes(candidate, ANSWER) for candidate in value]
        return attributes(value, FRAME) if name == "caller" else value

    fields = {name: spell(name, getattr(thing, name)) for name in names}
    return {name: value for name, value in fields.items() if value not in (None, []) or name not in ONLY_IF_SET}


FRAME = "function file line column start_line".split()
LOCATION = "address section module build_id symbol offset size".split()
ANSWER = ["query", *LOCATION, "frames", "folded", "reason", "candidates"]
MATCH = ["kind", *LOCATION, "end", "caller"]
ONLY_IF_SET = {"query", "section", "folded", "candidates", "caller"}


class Case(unittest.TestCase):
    """Runs in a folder of its own, and records warnings."""

    def setUp(self):
        self.addCleanup(os.chdir, os.getcwd())
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        os.chdir(folder.name)
        recorder = warnings.catch_warnings(record=True)
        self.warnings = recorder.__enter__()
        self.addCleanup(recorder.__exit__, None, None, None)
        warnings.simplefilter("always")

    def assert_same(self, ours, theirs):
        """A diff of whole lists would take minutes."""
        self.assertEqual(len(ours), len(theirs))
        for own, their in zip(ours, theirs):
            self.assertEqual(own, their)

    def check_lookups(self, space, arguments, queries, **options):
        """Compares a batch and single lookups with `symidx lookup ARGUMENTS`, and returns the batch."""
        given = "".join(f"{query if isinstance(query, str) else hex(query)}\n" for query in queries).encode()
        text = command("lookup", *arguments, given=given).decode()
        dicts = json_lines(command("lookup", "--json", *arguments, given=given))
        batch = space.lookup_batch(queries, **options)
        for answers in batch, [space.lookup(query, **options) for query in queries]:
            self.assert_same([answer.to_dict() for answer in answers], dicts)
            self.assert_same([attributes(answer, ANSWER) for answer in answers], dicts)
            self.assert_same("".join(f"{answer}\n" for answer in answers).split("\n"), text.split("\n"))
            self.assert_same([answer.query for answer in answers], queries)
        return batch

    def check_find(self, space, arguments, pattern, **options):
        """Compares a search with `symidx find ARGUMENTS PATTERN`, and returns its matches."""
        matches = space.find(pattern, **options)
        dicts = json_lines(command("find", "--json", *arguments, pattern))
        self.assert_same([match.to_dict() for match in matches], dicts)
        self.assert_same([match.function for match in matches], [one.pop("function", None) for one in dicts])
        self.assert_same([attributes(match, MATCH) for match in matches], dicts)
        self.assert_same([str(match) for match in matches], command("find", *arguments, pattern).decode().splitlines())
        return matches
