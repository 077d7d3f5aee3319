//! Each tool's text. A return address gives line 32, and the same address as an instruction line 33.

use crate::fixture::{Kernel, LAYOUT, SLIDE};
use symidx_test_support::{chain, json, json_lines};

#[test]
fn x86_reports() {
    let kernel = Kernel::new();
    let (frame, address) = (kernel.call().frame(), kernel.call().address());
    let inlined = kernel.before_line("k/vmlinux", "caller", 23).frame();
    let module = kernel.module_call().frame();
    kernel.check(
        LAYOUT,
        &format!(
            "WARNING: CPU: 0 PID: 1 at fs/calls.c:33 {frame}« (fs/calls.c:33)»
         RIP: 0010:{frame}« (fs/calls.c:33)»
         RAX: {address:x} RBX: ffffffffffffffda CR2: {address:x}
          ? {frame}« (fs/calls.c:33)»
          {inlined}« (wrapped at include/wrap.h:22, inlined in caller at fs/calls.c:34)»
          {frame}« (fs/calls.c:32)»
          ? {module} [my_disk]« (drivers/disk.c:72)»
          [<{address:x}>] {frame}« (fs/calls.c:32)»
         RIP: 0033:0x47b7a0
         BUG: KASAN: slab-use-after-free in {frame}« (fs/calls.c:32)»
         Read of size 8 at addr ffff888012345678 by task a/1
         RIP: 0010:{address:#x}« (caller+{offset:#x} at fs/calls.c:33)»\n",
            offset = kernel.call().offset
        ),
    );
}

#[test]
fn arm64_repeats_the_faulting_instruction_as_its_first_frame() {
    let kernel = Kernel::new();
    let (frame, address) = (kernel.call().frame(), kernel.call().address());
    kernel.check(
        LAYOUT,
        &format!(
            "pc : {frame}« (fs/calls.c:33)»
         lr : {frame}« (fs/calls.c:32)»
         x29: ffff80008000bd20 x28: {address:x} x1 : {address:x}
         Call trace:
          {frame}« (fs/calls.c:33)»
          {frame}« (fs/calls.c:32)»
          {frame}« (fs/calls.c:33)» (P)\n"
        ),
    );
}

#[test]
fn ftrace() {
    let kernel = Kernel::new();
    let call = kernel.call();
    let (frame, address, offset) = (call.frame(), call.address(), call.offset);
    let (leaf, data) = (kernel.address("leaf"), kernel.address("counter"));
    let interrupt = kernel.before_line("k/vmlinux", "asm_sysvec_timer", 39).frame();
    kernel.check(LAYOUT, &format!(
        "a-1 [000] 1.5: queue: work={data:#x} (-5) function={leaf:#x}« (leaf at fs/leaf.c:10)» cpu=0xffffffff (-1)
         a-1 [000] 1.5: queue: work struct=(____ptrval____) function=leaf« (fs/leaf.c:10)» workqueue=caller
         a-1 [000] 1.5: start: work struct 00000000a1b2c3d4: function disk_work [my_disk]« (drivers/disk.c:71)»
         a-1 [000] 1.5: kfree_skb: location={frame}« (fs/calls.c:32)» reason: NO_SOCKET
         a-1 [000] 1.5: kfree_skb: location={address:x}« (caller+{offset:#x} at fs/calls.c:32)»
         a-1 [000] 1.5: probe: ({frame}« (fs/calls.c:33)»)
         a-1 [000] 1.5: {frame}« (fs/calls.c:33)» <-{frame}« (fs/calls.c:32)»
         a-1 [000] 1.5: <stack trace>
          => caller
          => {frame} <{address:x}>« (fs/calls.c:32)»
          => caller <{address:x}>« (fs/calls.c:32)»
          => {interrupt}« (fs/calls.c:38)»
          => {address:#x}« (caller+{offset:#x} at fs/calls.c:33)»
         a-1 [000] 1.5: <user stack trace>
          =>  <{:016x}>\n",
        call.link - crate::fixture::TEXT
    ));
    let module = kernel.module_call().offset + 0xffff_ffff_c080_0000;
    kernel.check(
        "k.symidx",
        &format!(
            " => caller <{address:x}>« (fs/calls.c:32)»\n => disk_work <{module:x}>« (drivers/disk.c:72)»\n"
        ),
    );
}

#[test]
fn sampled_stacks_start_with_an_instruction() {
    let kernel = Kernel::new();
    let (address, offset, module) =
        (kernel.call().address(), kernel.call().offset, kernel.module_call().offset);
    kernel.check(
        LAYOUT,
        &format!(
            "dd 160 10.3: 500 cpu-clock: \n\
         \t{address:x} caller+{offset:#x} ([kernel.kallsyms])« (fs/calls.c:33)»\n\
         \t{address:x} [unknown] ([unknown])\n\
         \tffffffffc0800009 disk_work+{module:#x} (/lib/modules/my-disk.ko.xz)« (drivers/disk.c:72)»\n\
         \t            1139 caller+{offset:#x} (/bin/dd)\n\n\
         dd 160 10.4: 500 cpu-clock:  {address:x} caller+{offset:#x} ([kernel.kallsyms])« (fs/calls.c:33)»\n\
         dd 160 10.5: 500 cpu-clock:  {address:x} caller ([kernel.kallsyms])« (fs/calls.c:33)»\n\
         @[\n    caller+{offset}« (fs/calls.c:33)»\n    disk_work+{module}« (drivers/disk.c:72)»\n]: 1\n\
         then caller+1 is called\n"
        )
        .replace(" [unknown] (", &format!("« (caller+{offset:#x} at fs/calls.c:32)» [unknown] (")),
    );
    // Without call chains, each line is a sample.
    kernel.check(
        LAYOUT,
        &format!("          4bbccc\n {address:x}« (caller+{offset:#x} at fs/calls.c:33)»\n").repeat(3),
    );
}

#[test]
fn babeltrace2() {
    let kernel = Kernel::new();
    let (address, offset, leaf) = (kernel.call().address(), kernel.call().offset, kernel.address("leaf"));
    kernel.check(
        LAYOUT,
        &format!(
            "{{ callstack_kernel = [ [0] = {address:#X}« (caller+{offset:#x} at fs/calls.c:32)» ] }}, \
         {{ work = 0xFFFF8DEBC13E6288, function = {leaf:#X}« (leaf at fs/leaf.c:10)», req_cpu = 8192 }}\n"
        ),
    );
}

#[test]
fn branch_stacks_come_out_oldest_first() {
    let kernel = Kernel::new();
    let (back, offset, leaf) = (kernel.call().address(), kernel.call().offset, kernel.address("leaf"));
    let path = "\n\t0x401000 -> fs/calls.c:32  (?? to caller)\
                \n\tfs/calls.c:32 -> fs/leaf.c:10  (caller to leaf)\
                \n\tfs/leaf.c:10 -> fs/calls.c:33  (leaf to caller, mispredicted)";
    let call = back - 1;
    let stack = format!(
        " {leaf:#x}/{back:#x}/M/-/-/3/RET/-  {call:#x}/{leaf:#x}/P/-/-/0  0x401000/{call:#x}/-/-/-/0 0x0/0x0/-/-/-/0"
    );
    kernel.check(LAYOUT, &format!("{stack}«{path}»\n{stack}«{path}»"));
    kernel.check(LAYOUT, &format!(
        "leaf+0x0/caller+{offset:#x}/P/-/-/0 {call:#x}([kernel.kallsyms])/{back:#x}([kernel.kallsyms])/P/-/-/0\r\n\
         «\tfs/calls.c:32 -> fs/calls.c:33  (in caller)\r\n\tfs/leaf.c:10 -> fs/calls.c:33  (leaf to caller)\r\n»"
    ));
    let branches = &json_lines(&kernel.decode(&format!("{LAYOUT} --json"), &stack).0)[0]["branches"];
    assert_eq!((&branches[0]["from"], &branches[2]["mispredicted"]), (&json!(null), &json!(true)));
    assert_eq!(chain(&branches[1]["to"]), ["leaf leaf.c:10"]);
}

#[test]
fn a_program_is_decoded_at_its_link_time_addresses() {
    let kernel = Kernel::new();
    kernel.sh("cp \"$REPO/tests/decode/sources/program.c\" . && cc -g -no-pie -fdebug-prefix-map=$PWD=/p program.c -o program");
    let (main, outer) = (kernel.nm("program", "main"), kernel.nm("program", "outer"));
    kernel.check(
        "program",
        &format!(
            "{main:#x}/{outer:#x}/P/-/-/0«\n\t/p/program.c:10 -> /p/program.c:7  (main to outer)»\n\
         \t{outer:16x} outer+0x0 (/bin/program)« (/p/program.c:7)»\n\t{outer:16x} outer+0x0 (/bin/other)\n"
        ),
    );
}

#[test]
fn json_has_an_object_for_each_line() {
    let kernel = Kernel::new();
    let call = kernel.call();
    let text = format!("plain\r\n {} <{:x}> absent+0x1/0x2", call.frame(), call.link + SLIDE);
    let lines = json_lines(&kernel.decode(&format!("{LAYOUT} --json"), &text).0);
    assert_eq!(lines[0], json!({"line": 1, "text": "plain", "sites": [], "branches": []}));
    let site = &lines[1]["sites"][0];
    assert_eq!((&site["kind"], &site["offset"]), (&json!("return"), &json!(call.offset)));
    assert_eq!(
        (&site["frames"][0]["file"], &site["frames"][0]["line"]),
        (&json!("/src/linux/fs/calls.c"), &json!(32))
    );
    assert_eq!(lines[1]["sites"][1]["reason"], "unknown_address");
    kernel.check("k.symidx --full-paths", &format!("{}« (/src/linux/fs/calls.c:32)»", call.frame()));
}

#[test]
fn functions_of_one_name_are_listed_unless_an_address_decides() {
    let kernel = Kernel::new();
    for file in ["a", "b"] {
        kernel.write(
            &format!("{file}.c"),
            format!("#line 1 \"/src/linux/{file}.c\"\nstatic void twin(void) {{}}"),
        );
    }
    kernel.build("twins", "6.1.0-twins", "a.c b.c");
    let first = kernel.nm("-n twins/vmlinux", "twin") + SLIDE;
    kernel.check(
        "twins.symidx",
        &format!("function=twin« (ambiguous: a.c:1; or b.c:1)»\n => twin+0x1 <{:x}>« (a.c:1)»\n", first + 1),
    );
}
