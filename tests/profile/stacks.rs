//! Stacks that take more than a call chain.

use crate::perf_data::{BASE, chain, map};
use crate::recorder::{DEFERRED_MARK, KERNEL_MARK, Recorder};
use crate::{compile, profile};
use symidx_test_support::Sandbox;

#[test]
fn a_deferred_chain_joins_the_samples_with_its_cookie_before_and_after_it() {
    const CODE: u64 = 0xffff_ffff_c900_0000;
    let sandbox = Sandbox::default();
    let (places, mut recorder) = (compile(&sandbox, "app", "alpha"), Recorder::default());
    recorder.exec(1, "app");
    map(&mut recorder, &sandbox, 1, "app");
    recorder.bpf_program(CODE, "probe");
    let sample = |recorder: &mut Recorder, cookie| {
        recorder.sample(1, &[KERNEL_MARK, CODE, DEFERRED_MARK, cookie], &[])
    };
    [6, 7, 7].into_iter().for_each(|cookie| sample(&mut recorder, cookie));
    recorder.deferred_chain(1, 7, &chain(&places)[1..]);
    [7, 8].into_iter().for_each(|cookie| sample(&mut recorder, cookie));
    assert_eq!(
        profile(&sandbox, recorder.as_file(), "").0,
        "app;[truncated];probe 2\napp;outer;alpha;step;probe 3\n"
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn code_without_unwind_info_is_walked_by_its_frame_pointers() {
    const STACK: u64 = 0x7000_0000;
    let sandbox = Sandbox::default();
    let (places, mut recorder) = (compile(&sandbox, "whole", "alpha"), Recorder::default());
    sandbox.sh("objcopy -R .eh_frame -R .eh_frame_hdr whole app");
    recorder.register_mask = 0xff_01ff;
    recorder.has_stacks = true;
    map(&mut recorder, &sandbox, 1, "app");
    let mut registers = [0; 17];
    registers[6..9].copy_from_slice(&[STACK + 8, STACK, BASE + places.leaf]);
    // The second frame's return address is in no mapping.
    let stack = [0, STACK + 24, BASE + places.after_call, 0, 0x1234];
    recorder.sample_registers(1, &chain(&places)[..2], &registers, &stack);
    assert_eq!(profile(&sandbox, recorder.as_pipe(), "").0, ":1;[truncated];outer;alpha;step 1\n");
}
