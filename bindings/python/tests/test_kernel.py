"""The bundle of a real kernel, with layouts and logs."""

import functools
import json
import subprocess
from pathlib import Path

import symidx
from support import Case, bundle, command, make_kernel_tree, sh

SLIDE = 0x1240_0000
LOOP = 0xFFFF_FFFF_C040_0000


@functools.cache
def linked(name):
    return int(json.loads(command("lookup", "--json", bundle(), name))["address"], 16)


def slid(name):
    return linked(name) + SLIDE


def sources():
    return [f"_stext={slid('_stext'):#x}", f"[loop]={LOOP:#x}"]


def flags(layouts):
    return [bundle(), *(f"--layout={layout}" for layout in layouts)]


class Lookups(Case):
    def test_the_image_is_answered_as_the_command_does(self):
        addresses = list(range(linked("_stext"), linked("_etext"), 4999))
        answers = self.check_lookups(symidx.open(bundle()), [bundle()], addresses)
        self.assertGreater(sum(len(answer.frames) > 2 for answer in answers), 100)
        self.assertTrue(any((answer.symbol or "").startswith("__pfx_") for answer in answers))

    def test_modules_that_are_not_loaded(self):
        space = symidx.open(bundle())
        ioctl, *_ = self.check_lookups(space, [bundle()], ["lo_ioctl", "lo_ioctl+0x10 [loop]", "init_module"])
        self.assertEqual((ioctl.module, ioctl.section), ("loop", ".text"))
        (same,) = self.check_lookups(space, [bundle(), "--module=loop"], [ioctl.address], module="loop")
        self.assertEqual(same.frames, ioctl.frames)
        arguments = [bundle(), "--module=loop", "--section=.init.text"]
        (init,) = self.check_lookups(space, arguments, [0x20], module="loop", section=".init.text")
        self.assertEqual(init.frames[-1].function, "loop_init")
        self.assertEqual(self.check_find(space, [bundle()], "lo_ioctl")[0].section, ".text")

    def test_offsets_from_stext(self):
        offsets = [linked("vfs_read") - linked("_stext")]
        (answer,) = self.check_lookups(symidx.open(bundle()), [bundle(), "--relative"], offsets, relative=True)
        self.assertEqual(answer.symbol, "vfs_read")

    def test_the_running_kernel_is_answered_as_the_command_does(self):
        self.check_lookups(symidx.open("kernel"), ["kernel"], ["schedule+0x4", 8])


class Layouts(Case):
    def test_every_way_to_give_one(self):
        Path("text").write_text("\n".join(sources()))
        whole = symidx.Layout(*sources())
        Path("snapshot").write_text(whole.to_json())
        for layout in [
            sources(),
            "text",
            Path("snapshot"),
            whole,
            [symidx.Layout(sources()[0]), sources()[1]],
            symidx.Layout.from_text("\n".join(sources())),
            symidx.Layout.from_snapshot(whole.to_json()),
        ]:
            space = symidx.open(bundle(), layout=layout)
            answers = self.check_lookups(space, flags(sources()), [slid("vfs_read"), LOOP + 0x40, "lo_ioctl"])
            self.assertEqual([answer.module for answer in answers], ["vmlinux", "loop", "loop"])
        self.assertGreater(self.check_find(space, flags(["snapshot"]), "lo_ioctl")[0].address, LOOP)

    def test_a_saved_kernel_gives_the_commands_snapshot(self):
        Path("root/proc/sys/kernel").mkdir(parents=True)
        Path("root/proc/sys/kernel/osrelease").write_text("6.1.0-saved\n")
        Path("root/proc/kallsyms").write_text("ffffffff81000000 T _stext\nffffffff81000100 T vfs_read\n")
        layout = symidx.Layout("root")
        self.assertEqual((layout.release, layout.build_id), ("6.1.0-saved", None))
        self.assertEqual(layout.to_json().encode(), command("snapshot", "--root=root", "--all-names"))
        self.assertEqual(layout.to_json(all_names=False).encode(), command("snapshot", "--root=root"))
        binary = command("snapshot", "--root=root", "--all-names", "--binary")
        self.assertEqual(symidx.Layout.from_snapshot(binary), layout)
        space = symidx.open("kernel", layout=layout)
        (answer,) = self.check_lookups(space, ["kernel", "--layout=root"], [0xFFFF_FFFF_8100_0100])
        self.assertEqual(answer.symbol, "vfs_read")

    def test_the_running_kernel_gives_the_commands_snapshot_or_its_error(self):
        done = subprocess.run(["symidx", "snapshot"], capture_output=True, text=True, check=False)
        try:
            ours = json.loads(symidx.Layout.running().to_json(all_names=False))
        except symidx.UnavailableError as error:
            self.assertEqual(done.stderr, f"symidx: error: {error}\n")
        else:
            # BPF programs come and go between two looks.
            self.assertEqual({**ours, "names": None}, {**json.loads(done.stdout), "names": None})

    def test_time_picks_the_module_that_was_loaded_then(self):
        loaded = f"text_offset={LOOP - slid('_stext'):#x}"
        Path("events").write_text(
            f"x 10.0: module_text_offsets: loop {loaded}\nx 20.1: module_free: loop\n"
            f"x 20.1: module_text_offsets: tun {loaded}\n"
        )
        layouts = [sources()[0], "events"]
        for time, module in (15, "loop"), (20.099999, "loop"), (20.1, "tun"), ("25.000001", "tun"), (1e-5, None):
            space = symidx.open(bundle(), layout=layouts, time=time)
            (answer,) = self.check_lookups(space, [*flags(layouts), f"--time={float(time):f}"], [LOOP + 0x40])
            self.assertEqual(answer.module, module)


class Decoding(Case):
    def log(self):
        return (
            f"Call Trace:\n vfs_read+0x55\n lo_ioctl+0x20 [loop]\r\ncall_site={slid('vfs_write') + 32:#x}\n".encode()
            + b"\xff\xfe not UTF-8, \xc3\xa9 and no line end"
        )

    def test_a_log_is_decoded_as_the_command_does(self):
        outputs = set()
        for extra, options in ([], {}), (["--full-paths"], {"full_paths": True}), (["--json"], {"json": True}):
            expected = command("decode", *flags(sources()), *extra, given=self.log())
            self.assertIn(b"fs/read_write.c", expected)
            for given in self.log(), bytearray(self.log()):
                self.assertEqual(symidx.decode(given, bundle(), layout=sources(), **options), expected)
            text = symidx.decode(self.log().decode(errors="surrogateescape"), bundle(), layout=sources(), **options)
            self.assertEqual(text.encode(errors="surrogateescape"), expected)
            outputs.add(expected)
        self.assertEqual(len(outputs), 3)

    def test_source_text_code_and_modules_built_apart(self):
        make_kernel_tree()
        sh("mkdir apart; mv tree/small.ko apart; symidx build-kernel tree")
        log = b"RIP: 0010:in_module+0x0 [small]\nCode: 48 85 c0 <0f> 0b c3\n"
        extra = ["--modules=apart", "--source=.", "--context=0", "--code"]
        expected = command("decode", "kernel.symidx", *extra, given=log)
        self.assertIn(b"int in_module(void)", expected)
        self.assertIn(b"ud2", expected)
        options = {"modules": "apart", "source": ".", "context": 0, "code": True}
        self.assertEqual(symidx.decode(log, "kernel.symidx", **options), expected)

    def test_bytes_that_are_not_utf_8_pass_through(self):
        self.assertTrue(symidx.decode(self.log(), bundle()).endswith(self.log().splitlines()[-1]))
        self.assertEqual(symidx.decode(""), "")

    def test_the_kernel_is_found_in_the_store(self):
        command("store", "add", bundle())
        id = symidx.open(bundle()).lookup("vfs_read").build_id
        expected = command("decode", *flags(sources()), given=self.log())
        self.assertEqual(symidx.decode(self.log(), f"build-id:{id}", layout=sources()), expected)
        vmcoreinfo = symidx.Layout.from_text(f"OSRELEASE=any\nBUILD-ID={id}\nKERNELOFFSET={SLIDE:x}\n")
        self.assertEqual(vmcoreinfo.build_id, id)
        for target in None, "kernel":
            self.assertEqual(symidx.decode(self.log(), target, layout=[vmcoreinfo, sources()[1]]), expected)

    def test_the_slide_is_inferred_or_left_out(self):
        names = "vfs_read vfs_write schedule do_exit".split()
        for flag, option, base in ("--infer-slide", "infer_slide", 0), ("--relative", "relative", slid("_stext")):
            text = "".join(f"function={slid(name) - base:#x}\n" for name in names).encode()
            expected = command("decode", bundle(), flag, given=text)
            self.assertIn(b"do_exit", expected)
            self.assertEqual(symidx.decode(text, bundle(), **{option: True}), expected)
        with self.assertRaisesRegex(symidx.LayoutError, "cannot infer the slide: the text has no raw function"):
            symidx.decode("nothing\n", bundle(), infer_slide=True)
