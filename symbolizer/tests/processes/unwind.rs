//! `Space::unwind` on a live process, beside the C library's `backtrace`.

use crate::subject::config;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};
use symidx_symbolizer::{OpenOptions, Registers, Stop, Symbolizer, Target};
use symidx_test_support::{Sandbox, hex};

/// Under `qsort`, it prints its registers and its callers, and waits.
const PROGRAM: &str = r#"
#define _GNU_SOURCE
#include <execinfo.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>
static int compare(const void *a, const void *b) {
    void *callers[64];
    ucontext_t context;
    int count = backtrace(callers, 64);
    getcontext(&context);
    mcontext_t *m = &context.uc_mcontext;
#ifdef __x86_64__
    printf("%llx %llx %llx 0", m->gregs[REG_RIP], m->gregs[REG_RSP], m->gregs[REG_RBP]);
#else
    printf("%llx %llx %llx %llx", m->pc, m->sp, m->regs[29], m->regs[30]);
#endif
    for (int i = 1; i < count; i++) printf(" %lx", (unsigned long)callers[i]);
    puts("");
    fflush(stdout);
    exit(getchar() == EOF ? 0 : a < b);
}
int main(void) { int pair[2] = {0}; qsort(pair, 2, sizeof *pair, compare); }
"#;

#[test]
fn a_live_stack_is_unwound_through_stripped_files_that_are_not_indexed() {
    let sandbox = Sandbox::default();
    sandbox.write("a.c", PROGRAM).sh("cc -O2 -fomit-frame-pointer -s a.c -o app");
    let mut child =
        Command::new(sandbox.path("app")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let numbers: Vec<_> = line.split(' ').map(hex).collect();
    let [pc, sp, fp, link, ref callers @ ..] = numbers[..] else { panic!("{line}") };
    let registers = if cfg!(target_arch = "x86_64") {
        Registers::x86_64(pc, sp, fp)
    } else {
        Registers::aarch64(pc, sp, fp, link)
    };

    let symbolizer = Symbolizer::new(config(&sandbox));
    let space = symbolizer.open(&Target::Process(child.id()), &OpenOptions::default()).unwrap();
    let memory = File::open(format!("/proc/{}/mem", child.id())).unwrap();
    let read = |address| {
        let mut word = [0; 8];
        memory.read_exact_at(&mut word, address).ok().map(|()| u64::from_ne_bytes(word))
    };
    let frames: Vec<_> = space.unwind(registers, read).map(|frame| frame.unwrap().pc).collect();
    assert!(callers.len() >= 4 && frames[1..] == *callers, "{frames:x?} {callers:x?}");
    assert_eq!(symbolizer.counters().builds, 0);
    assert!(matches!(space.unwind(registers, |_| None).last(), Some(Err(Stop::NotCopied(_)))));
    child.wait().unwrap();
}
