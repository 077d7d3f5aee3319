"""Uses every call and keyword of release 1.1's module. Run it in the folder that inputs/prepare fills."""

from pathlib import Path

import symidx

assert symidx.__version__ and symidx.demangle("_ZN2ns4workEv") == "ns::work()"

shared = {"debug_dirs": "debug", "keep_going": True, "columns": False, "remap_paths": {"/a": "/b"}, "jobs": 1}
path = symidx.build("stripped", "a.symidx", debug_file="debug/program.debug", unwind=True, types="point", **shared)
assert symidx.open(path).lookup("main").frames[0].line == 5
path = symidx.build_kernel(["kernel.deb"], slim=True, release=None, strip_prefixes="/src", **shared)
assert path == Path("kernel.symidx") and symidx.open(path).lookup("_start").frames[0].file == "vmlinux.c"

with symidx.open("build-id:22222222", store="store", debug_file=None, debug_dirs=None) as space:
    answer = space.lookup(0x1196, return_address=False, file_offset=True, name=False, demangle=True)
    assert (answer.query, answer.address, answer.section, answer.module) == (0x1196, 0x1196, None, "program")
    assert (answer.build_id, answer.symbol, answer.offset, answer.size) == ("22222222", "measure_the_shapes_width", 6, 26)
    assert (answer.reason, answer.detail, answer.candidates) == (None, None, [])
    frame = answer.frames[0]
    assert (frame.function, frame.file, frame.line, frame.column, frame.start_line) == ("span", "/src/shapes.h", 18, 34, 16)
    assert answer.to_dict()["frames"][0] == frame.to_dict()
    assert [it.symbol for it in space.lookup_batch([0x1210, "dense+16"], stack=False)] == ["dense", "dense"]
    found = space.find("span", inlined=True, demangle=False)[0]
    assert (found.kind, found.function, found.module, found.build_id) == ("inlined", "span", "program", "22222222")
    assert found.address < found.end and found.caller.line and found.symbol and found.to_dict()["kind"] == "inlined"
assert space.closed

layout = symidx.Layout(symidx.Layout.from_snapshot(Path("absolute.snapshot").read_bytes()), "absolute.json")
assert (layout.release, layout.build_id) == ("6.12.0-golden", "11111111")
assert symidx.Layout.from_snapshot(layout.to_json(all_names=True)).build_id == "11111111"
assert symidx.Layout.from_text("_stext=0xffffffff9f000000") != symidx.Layout.running()
kernel = symidx.open("kernel", layout=layout, time=None, store="store")
assert kernel.lookup(0x44, relative=True).symbol == kernel.lookup(0xFFFFFFFF9F000044).symbol == "vfs_write"
assert kernel.lookup(0, module="net_a", section=".text").symbol == "net_work"

oops = Path("oops").read_text()
flags = {"layout": None, "infer_slide": False, "relative": False, "full_paths": True, "json": False, "code": True}
decoded = symidx.decode(oops, store="new", source="source", context=0, modules=[], **flags)
assert "vendor_work+0x5/0x17 [ven_dor] (note at /src/shapes.h:" in decoded and " > " in decoded, decoded
assert isinstance(symidx.decode(b"", "build-id:55555555", store="new"), bytes)

try:
    symidx.open("absent")
except symidx.Error as error:
    assert "absent" in str(error)
else:
    raise AssertionError
