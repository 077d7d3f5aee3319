//! The running kernel, played by a small ELF and a folder of `proc` and `sys` files.

use crate::subject::*;
use std::time::Duration;
use symidx_symbolizer::{Addresses, Config, Reason, Symbolizer};
use symidx_test_support::Sandbox;

const STEXT: u64 = 0xffff_ffff_9a00_0000;

/// Returns the run-time address of the function `work`.
fn boot(sandbox: &Sandbox) -> (Config, u64) {
    sandbox.write("k.c", "void _stext(void) {}\nint work(int n) { return n * 3; }\nvoid _etext(void) {}\n");
    sandbox.sh("cc -g -O0 -static -nostdlib -Wl,--build-id,-e,work,-Ttext=0x1000000 k.c -o vmlinux
                mkdir -p root/sys/kernel
                objcopy --dump-section .note.gnu.build-id=root/sys/kernel/notes vmlinux copy");
    let address = |name| sandbox.nm("vmlinux", name) - 0x100_0000 + STEXT;
    let lines = ["_stext", "work", "_etext"].map(|name| format!("{:x} T {name}\n", address(name)));
    sandbox.write("root/proc/kallsyms", lines.concat());
    let mut config = config(sandbox);
    config.kernel_root = sandbox.path("root");
    (config, address("work"))
}

fn lookup(symbolizer: &Symbolizer, address: u64) -> String {
    describe_all(&symbolizer.symbolize_kernel(&[address], Addresses::Stack)).remove(0)
}

#[test]
fn kallsyms_answers_until_the_background_has_made_the_index() {
    let sandbox = Sandbox::default();
    let (mut config, work) = boot(&sandbox);
    let id = sandbox.build_id("vmlinux");
    sandbox.sh(&format!("install -D vmlinux debug/.build-id/{}/{}.debug", &id[..2], &id[2..]));
    config.background = true;
    config.indexer.debug_dirs = vec![sandbox.path("debug")];
    let clock = TestClock::install(&mut config);
    let symbolizer = Symbolizer::new(config);
    assert_eq!(lookup(&symbolizer, work), "work");
    symbolizer.wait_for_background();
    clock.advance(Duration::from_millis(100));
    assert_eq!(lookup(&symbolizer, work), "work k.c:2");
}

#[test]
fn a_module_loaded_after_the_first_lookup() {
    let sandbox = Sandbox::default();
    let (mut config, _) = boot(&sandbox);
    let clock = TestClock::install(&mut config);
    let symbolizer = Symbolizer::new(config);
    let address = 0xffff_ffff_c000_0010;
    assert_eq!(lookup(&symbolizer, address), "unmapped");
    sandbox.sh("printf 'ffffffffc0000000 t loop_init\\t[loop]\\n' >>root/proc/kallsyms
                echo 'loop 4096 0 - Live 0xffffffffc0000000' >root/proc/modules");
    assert_eq!(lookup(&symbolizer, address), "unmapped");
    clock.advance(Duration::from_millis(100));
    assert_eq!(lookup(&symbolizer, address), "loop_init");
}

#[test]
fn a_call_with_a_time_limit_leaves_kallsyms_to_another_thread_and_names_no_module_that_has_gone() {
    let sandbox = Sandbox::default();
    let (mut config, work) = boot(&sandbox);
    let clock = TestClock::install(&mut config);
    let symbolizer = Symbolizer::new(config);
    let (hurried, address) = (symbolizer.with_timeout(Duration::from_millis(1)), 0xffff_ffff_c000_0010);
    // A reader waits for this FIFO's writer.
    sandbox.sh("mv root/proc/kallsyms image; mkfifo root/proc/kallsyms");
    for (module, meanwhile) in [("loop", "pending"), ("other", "work")] {
        sandbox.write("root/proc/modules", format!("{module} 4096 0 - Live 0xffffffffc0000000\n"));
        clock.advance(Duration::from_millis(100));
        assert_eq!([work, address].map(|it| lookup(&hurried, it)), [meanwhile, "pending"]);
        sandbox.sh(&format!(
            "printf 'ffffffffc0000000 t {module}_init\\t[{module}]\\n' | cat image - >root/proc/kallsyms"
        ));
        assert_eq!(
            lookup(&symbolizer.with_timeout(Duration::from_secs(600)), address),
            format!("{module}_init")
        );
    }
}

#[test]
fn a_long_time_limit_waits_for_the_kernel_s_lines() {
    let sandbox = Sandbox::default();
    let (mut config, work) = boot(&sandbox);
    let id = sandbox.build_id("vmlinux");
    sandbox.sh(&format!("install -D vmlinux debug/.build-id/{}/{}.debug", &id[..2], &id[2..]));
    config.indexer.debug_dirs = vec![sandbox.path("debug")];
    assert_eq!(lookup(&Symbolizer::new(config).with_timeout(Duration::from_secs(600)), work), "work k.c:2");
}

#[test]
fn hidden_addresses_are_reported_and_never_guessed() {
    let sandbox = Sandbox::default();
    let (config, work) = boot(&sandbox);
    sandbox.sh("sed -i 's/^[0-9a-f]*/0000000000000000/' root/proc/kallsyms");
    let symbolizer = Symbolizer::new(config);
    assert_eq!(symbolizer.kernel().unavailable().unwrap().reason, Reason::AddressesHidden);
    let stack = symbolizer.symbolize_kernel(&[work, 0], Addresses::Stack);
    assert_eq!(describe_all(&stack), ["addresses_hidden"; 2]);
    assert!(stack.unavailable().unwrap().detail.contains("kptr_restrict"));
}

#[test]
fn a_sample_is_merged_kernel_first() {
    let sandbox = Sandbox::default();
    let (config, work) = boot(&sandbox);
    program(&sandbox, "alpha", "");
    let mut subject = Subject::start(&sandbox, "exec ./alpha");
    let (start, site) = (subject.address("function"), subject.site("probe"));
    let stack = Symbolizer::new(config).symbolize_sample(subject.pid, &[work, work], &[start, site.address]);
    let names: Vec<_> = stack.iter().map(|answer| answer.symbol.unwrap().name.to_string()).collect();
    assert_eq!(names, ["work", "_stext", "alpha", "alpha"]);
    assert_eq!(describe_all(&stack)[3], site.chain("alpha"));
}

#[test]
fn the_frame_after_an_interrupt_is_an_instruction() {
    let sandbox = Sandbox::default();
    let functions = ["_stext", "handler", "asm_sysvec_timer", "innocent", "stopped", "caller", "_etext"];
    let source = functions.map(|name| format!("void {name}(void) {{}}\n")).concat();
    sandbox.write("k.c", source + "__attribute__((section(\".init.text\"))) int a = 1;\n__attribute__((section(\"__param\"))) int b = 1;\n" + "const char linux_banner[] = \"Linux version 6.1.0 (a@b) #1\\n\";\n");
    sandbox.sh("cc -g -O0 -static -nostdlib -Wl,--build-id,-e,handler,-Ttext=0x1000000 k.c -o vmlinux");
    let address = |name| sandbox.nm("vmlinux", name) - 0x100_0000 + STEXT;
    sandbox.write(
        "root/proc/kallsyms",
        functions.map(|name| format!("{:x} T {name}\n", address(name))).concat(),
    );
    sandbox.write("root/proc/sys/kernel/osrelease", "6.1.0\n");
    let stack = [address("handler"), address("innocent"), address("stopped"), address("_etext")];
    for has_bundle in [false, true] {
        let mut config = config(&sandbox);
        config.kernel_root = sandbox.path("root");
        if has_bundle {
            config
                .indexer
                .add(&[sandbox.path("vmlinux")], &Default::default(), |_, added| drop(added.unwrap()));
        }
        let answers = Symbolizer::new(config).symbolize_kernel(&stack, Addresses::Stack);
        let names: Vec<_> = answers.iter().map(|answer| answer.symbol.unwrap().name.to_string()).collect();
        assert_eq!(names, ["handler", "asm_sysvec_timer", "stopped", "caller"]);
        assert_eq!(answers.iter().all(|answer| answer.module.unwrap().indexed().is_some()), has_bundle);
    }
}
