//! Stacks that pass through a signal, and those that hold perf's markers.

use crate::subject::config;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use symidx_symbolizer::{Addresses, Stack, Symbolizer};
use symidx_test_support::{Sandbox, hex};

const USER: u64 = -512i64 as u64;

/// A process that waits in its handler until it is dropped, and its stack there.
fn in_handler(sandbox: &Sandbox, flags: &str) -> (Child, Vec<u64>) {
    sandbox.write("signal.c", include_str!("../subject/signal.c"));
    sandbox.sh(&format!(
        "cc -g -Os -fno-toplevel-reorder -fcf-protection=none -Wl,--build-id {flags} signal.c -o app; objcopy -N __restore_rt app"
    ));
    let mut child =
        sandbox.command("exec ./app 2>log").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    (child, line.split(' ').map(hex).collect())
}

fn names(stack: &Stack) -> Vec<String> {
    let name = |answer: symidx_symbolizer::Answer<'_>| match answer.reason {
        Some(reason) => reason.to_string(),
        None => answer.symbol.unwrap().name.to_string(),
    };
    stack.iter().map(name).collect()
}

#[test]
fn the_frame_after_a_trampoline_is_the_instruction_that_was_stopped() {
    for flags in ["", "-static"] {
        let sandbox = Sandbox::default();
        let (mut child, stack) = in_handler(&sandbox, flags);
        let symbolizer = Symbolizer::new(config(&sandbox));
        let normalized = symbolizer.normalize(child.id(), &stack[..4], Addresses::Stack);
        let direct = names(&symbolizer.symbolize_process(child.id(), &stack[..4], Addresses::Stack));
        assert!(direct[1] == "__restore_rt" || direct[1] == "__kernel_rt_sigreturn", "{direct:?}");
        assert_eq!([&direct[0], &direct[2], &direct[3]], ["handler", "crashes", "main"], "{flags}");
        assert_eq!(names(&symbolizer.symbolize_normalized(&normalized)), direct, "{flags}");
        child.wait().unwrap();
    }
}

#[test]
fn a_call_chain_may_hold_markers() {
    let sandbox = Sandbox::default();
    let (mut child, stack) = in_handler(&sandbox, "");
    let (trampoline, first_byte) = (stack[1], stack[2]);
    sandbox.write(
        "root/proc/kallsyms",
        "ffffffff81000000 T _stext\nffffffff81000100 T sampled\nffffffff81000200 T _etext\n",
    );
    let mut config = config(&sandbox);
    config.kernel_root = sandbox.path("root");
    let symbolizer = Symbolizer::new(config);
    let [kernel, guest, deferred] = [-128i64, -2560, -640].map(|marker| marker as u64);
    for (chain, expected) in [
        (&[USER, first_byte, first_byte][..], "context_marker crashes innocent"),
        (&[kernel, 0xffff_ffff_8100_0100, USER, first_byte], "context_marker sampled context_marker crashes"),
        (&[guest, first_byte, deferred, first_byte], "context_marker unmapped context_marker context_marker"),
        // The kernel's walk has a return address after the trampoline.
        (&[USER, first_byte, trampoline, first_byte], "innocent"),
    ] {
        let found = names(&symbolizer.symbolize_process(child.id(), chain, Addresses::Stack)).join(" ");
        assert!(found.ends_with(expected), "{found}");
    }
    child.wait().unwrap();
}
