"""Exceptions and warnings."""

import errno
import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import symidx
from support import SOURCE, Case, command, program, sh


class Errors(Case):
    def raised(self, kind, text, call, *arguments, **options):
        with self.assertRaises(kind) as raised:
            call(*arguments, **options)
        self.assertIn(text, str(raised.exception))
        return raised.exception

    def test_a_missing_file_is_named(self):
        for call in [
            symidx.open,
            symidx.build,
            symidx.build_kernel,
            symidx.Layout,
            lambda path: symidx.build(program(), path),
            lambda path: symidx.build(program(), debug_file=path),
            lambda path: symidx.open(program(), layout=path),
            lambda path: symidx.decode("", path),
        ]:
            raised = self.raised(FileNotFoundError, "no/file", call, "no/file")
            for error in raised, pickle.loads(pickle.dumps(raised)):
                self.assertIsInstance(error, symidx.Error)
                self.assertEqual((error.errno, error.filename), (errno.ENOENT, "no/file"))

    def test_other_errors_of_files_have_their_numbers(self):
        self.assertEqual(self.raised(symidx.FileError, "", symidx.open, SOURCE / "x").errno, errno.ENOTDIR)
        self.assertEqual(self.raised(symidx.FileError, "", symidx.build, program(), ".").errno, errno.EISDIR)

    def test_a_forbidden_file_is_a_permission_error(self):
        Path("secret").touch(0)
        # Root may read any file, so the child stops being root.
        script = """if True:
            import os, symidx
            if os.geteuid() == 0:
                os.setuid(65534)
            try:
                symidx.open("secret")
            except PermissionError as error:
                print(type(error).__name__, error.filename)
        """
        self.assertEqual(subprocess.check_output([sys.executable, "-c", script]), b"FilePermissionError secret\n")

    def test_files_of_the_wrong_kind_or_build(self):
        self.raised(symidx.FormatError, "shapes.cc: not an ELF file or a symidx index", symidx.open, SOURCE)
        Path("cut").write_bytes(command("build", program(), "-o-")[:300])
        self.raised(symidx.FormatError, "cut: ", symidx.open, "cut")
        sh("echo 'int main(void) {}' | cc -g -Wl,--build-id -xc - -o other")
        self.raised(symidx.MismatchError, "other", symidx.build, program(), debug_file="other")
        self.raised(symidx.Error, "Absent", symidx.build, program(), types=["Absent"])

    def test_a_damaged_index_is_a_format_error(self):
        sound = command("build", program(), "-o-")
        for position in range(0, len(sound), 3):
            path = Path(f"damaged-{position}")
            path.write_bytes(sound[:position] + bytes([sound[position] ^ 1]) + sound[position + 1 :])
            self.raised(symidx.FormatError, str(path), symidx.open, path)

    def test_layouts_that_cannot_be_used(self):
        self.raised(symidx.LayoutError, "shapes.cc: ", symidx.Layout, SOURCE)
        self.raised(symidx.LayoutError, "_stext=zz: ", symidx.Layout, "_stext=zz")
        self.raised(symidx.LayoutError, "", symidx.Layout.from_text, "nothing")
        self.raised(symidx.LayoutError, "snapshot", symidx.Layout.from_snapshot, "{")
        self.raised(symidx.LayoutError, "needs the address of _stext", symidx.Layout().to_json)

    def test_a_build_without_an_index(self):
        error = self.raised(symidx.UnavailableError, "abcd", symidx.open("build-id:abcdef01").find, "*")
        self.assertEqual(pickle.loads(pickle.dumps(error)).reason, "missing_symbols")

    def test_wrong_queries(self):
        space = symidx.open(program())
        for ask in space.lookup, lambda query: space.lookup_batch([0, query]):
            self.raised(OverflowError, "from 0 to 2**64 - 1, not -0x1", ask, -1)
            self.raised(OverflowError, "not 0x10000000000000000", ask, 2**64)
            self.raised(UnicodeEncodeError, "surrogate", ask, "\udc80")
            for query in 1.5, None, b"main", [1]:
                self.raised(TypeError, f"an int or a str, not {type(query).__name__}", ask, query)
        for queries in "main", b"main", bytearray(8), 7:
            self.raised(TypeError, "iterable", space.lookup_batch, queries)
        self.raised(ZeroDivisionError, "", space.lookup_batch, (1 // number for number in (1, 0)))

    def test_wrong_arguments(self):
        space, layout = symidx.open(program()), "_stext=0xffffffff81000000"
        self.raised(TypeError, "not int", symidx.open, 7)
        self.raised(TypeError, "not int", symidx.open, program(), debug_dirs=[7])
        self.raised(TypeError, "str or bytes, not NoneType", symidx.decode, None)
        self.raised(TypeError, "mapping", symidx.build, program(), remap_paths="a=b")
        self.raised(ValueError, "null byte", symidx.open, "a\0b")
        self.raised(ValueError, "a PID is a number", symidx.open, "pid:self")
        self.raised(ValueError, "time needs a layout", symidx.open, program(), time=1)
        for time in -1, float("nan"), 1e30, "soon":
            self.raised(ValueError, "seconds", symidx.open, program(), layout=layout, time=time)
        self.raised(ValueError, "is a process", symidx.open, "pid:1", layout=layout)
        self.raised(ValueError, "is a process", symidx.decode, "", "pid:1", relative=True)
        self.raised(ValueError, "infer_slide", symidx.decode, "", relative=True, infer_slide=True)
        self.raised(ValueError, "jobs", symidx.build, program(), jobs=0)
        self.raised(ValueError, "empty", symidx.build, program(), types="")
        self.raised(ValueError, "file_offset", space.lookup, 0, file_offset=True, section=".text")
        self.raised(ValueError, "file_offset", symidx.open(program(), layout=layout).lookup, 0, file_offset=True)
        self.raised(ValueError, "relative", space.lookup_batch, [], relative=True, module="loop")
        self.raised(ValueError, "stack", space.lookup_batch, [], stack=True, return_address=True)

    def test_a_closed_space(self):
        with symidx.open(program()) as space:
            self.assertFalse(space.closed)
        space.close()
        self.assertEqual((space.closed, repr(space)), (True, f"<symidx.Space {program()}, closed>"))
        for call, *arguments in (space.lookup, 0), (space.lookup_batch, []), (space.find, "*"), (space.__enter__,):
            self.raised(ValueError, "closed", call, *arguments)


class Warnings(Case):
    def setUp(self):
        super().setUp()
        sh(f"objcopy -g '{program()}' bare")

    def test_a_warning_has_a_kind_and_blames_the_caller(self):
        symidx.open("bare", store=[])
        symidx.build("bare")
        said = [(it.category, it.message.kind, it.filename) for it in self.warnings]
        self.assertEqual(said, [(symidx.SymidxWarning, "no_debug_info", __file__)] * 2)

    def test_a_miss_is_explained_once(self):
        space = symidx.open("build-id:abcdef01")
        answers = [*space.lookup_batch([1, 2]), space.lookup(3)]
        (warning,) = self.warnings
        self.assertEqual({(it.reason, it.detail) for it in answers}, {(warning.message.kind, str(warning.message))})

    def test_a_filter_makes_a_warning_an_exception(self):
        warnings.simplefilter("error")
        self.assertRaises(symidx.SymidxWarning, symidx.open, "bare", store=[])

    def test_the_library_prints_nothing(self):
        script = "from symidx import *; build('bare'); open('bare', store=[]); decode('ptr=0xffffffff81000000')"
        shown, ignored = (
            subprocess.run([sys.executable, *flags, "-c", script], capture_output=True, check=True)
            for flags in ([], ["-Wignore"])
        )
        self.assertIn(b"SymidxWarning", shown.stderr)
        self.assertEqual(ignored.stdout + ignored.stderr, b"")
