"""Building indexes."""

import os
import shutil
from pathlib import Path

import symidx
from support import SOURCE, Case, command, make_kernel_tree, program, sh


class Build(Case):
    def test_the_bytes_are_the_commands(self):
        folder, built = str(SOURCE.parent), set()
        for flags, options in [
            ([], {}),
            (["--no-columns", "-j1"], {"columns": False, "jobs": 1}),
            (["--unwind"], {"unwind": True}),
            (["--calls"], {"calls": True}),
            (["--slim"], {"slim": True}),
            (["--type=shapes::Box"], {"types": "shapes::Box"}),
            ([f"--strip-prefix={folder}"], {"strip_prefixes": [SOURCE.parent]}),
            ([f"--remap-path={folder}=/src"], {"remap_paths": {folder: "/src"}}),
        ]:
            ours = symidx.build(program(), "index", **options).read_bytes()
            self.assertEqual(ours, command("build", program(), "-o-", *flags), flags)
            built.add(ours)
        self.assertEqual((len(built), os.listdir()), (8, ["index"]))

    def test_calls_give_a_stack_its_hidden_frames(self):
        sh('cc -g -O2 -no-pie "$REPO/tests/cli/calls.c" -o app')
        stack = [int(line.split(b"[")[-1][:-1], 16) for line in sh("./app c").splitlines()[:2]]
        with symidx.open(symidx.build("app", calls=True)) as space:
            answers = space.lookup_batch(stack, stack=True)
        self.assertEqual([[it.symbol for it in answer.tail_calls] for answer in answers], [["second", "first"], []])

    def test_a_debug_file_and_the_default_output(self):
        sh(f"objcopy --only-keep-debug '{program()}' debug; mkdir bin; strip '{program()}' -o bin/app.1")
        self.assertEqual(symidx.build("bin/app.1", debug_file="debug"), Path("app.1.symidx"))
        self.assertEqual(Path("app.1.symidx").read_bytes(), command("build", "bin/app.1", "--debug-file=debug", "-o-"))

    def test_a_list_of_symbols(self):
        Path("kallsyms").write_text("ffffffff81000000 T _stext\nffffffff81000100 T vfs_read\n")
        self.assertEqual(symidx.build("kallsyms").read_bytes(), command("build", "kallsyms", "-o-"))
        with self.assertRaisesRegex(symidx.Error, "a list of symbols has no unwind info"):
            symidx.build("kallsyms", unwind=True)

    def test_a_kernel(self):
        make_kernel_tree()
        self.assertEqual(symidx.build_kernel("tree"), Path("kernel.symidx"))
        self.assertEqual(Path("kernel.symidx").read_bytes(), command("build-kernel", "tree", "-o-"))
        self.assertEqual(symidx.open("kernel.symidx").lookup("in_module").module, "small")
        with self.assertRaisesRegex(symidx.Error, "not a folder"):
            symidx.build_kernel("tree/vmlinux")

    def test_a_package_and_a_release(self):
        make_kernel_tree()
        sh("echo 2.0 >debian-binary; tar -C tree -czf data.tar.gz .; ar rc kernel.deb debian-binary data.tar.gz")
        ours = symidx.build_kernel(["kernel.deb"], slim=True, release="6.1.0-small").read_bytes()
        self.assertEqual(ours, command("build-kernel", "kernel.deb", "--slim", "--release=6.1.0-small", "-o-"))
        with self.assertRaisesRegex(symidx.Error, "1.2.3"):
            symidx.build_kernel("tree", release="1.2.3")

    def test_a_bad_module_fails_the_build_or_is_left_out(self):
        make_kernel_tree()
        sh("head -c 100 tree/small.ko >tree/bad.ko")
        with self.assertRaisesRegex(symidx.FormatError, "bad.ko"):
            symidx.build_kernel("tree")
        ours = symidx.build_kernel("tree", "out", keep_going=True, columns=False, jobs=2).read_bytes()
        self.assertEqual(ours, command("build-kernel", "tree", "--keep-going", "--no-columns", "-o-"))
        self.assertIn("left_out", [it.message.kind for it in self.warnings if "bad.ko" in str(it.message)])

    def test_no_input_or_elf_file_is_replaced(self):
        shutil.copy(program(), "app")
        sh("gzip -k app; ln -s app.gz link")
        before = {name: Path(name).read_bytes() for name in os.listdir()}
        for input, output, why in (
            ("app", "./app", "the input"),
            ("app.gz", "link", "the input"),
            ("app.gz", "app", "an ELF"),
        ):
            with self.assertRaisesRegex(symidx.Error, f"the output would replace {why}"):
                symidx.build(input, output)
        self.assertEqual({name: Path(name).read_bytes() for name in os.listdir()}, before)

    def test_an_index_is_replaced_whole_or_not_at_all(self):
        old = symidx.build(program(), "index").read_bytes()
        with self.assertRaises(symidx.FormatError):
            symidx.build(SOURCE, "index")
        self.assertEqual(Path("index").read_bytes(), old)
        with open("index", "rb") as reader:
            self.assertNotEqual(symidx.build(program(), "index", columns=False).read_bytes(), old)
            self.assertEqual(reader.read(), old)
