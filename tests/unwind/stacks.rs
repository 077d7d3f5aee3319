//! Walking copied stacks: real ones against libgcc, and made-up ones for each way to stop.

use crate::common::{assert_samples_unwind, sandbox};
use symidx_reader::unwind::{Cfa, Registers, Rule, Saved, StackCopy, Stop, Unwinder};

#[cfg(target_arch = "x86_64")]
#[test]
fn every_instruction_of_a_sort_unwinds_as_libgcc_does() {
    let sandbox = sandbox();
    for (flags, argument) in [("", ""), ("-no-pie -Wl,--no-ld-generated-unwind-info", "own-trampoline")] {
        sandbox.sh(&format!("cc -O2 -fomit-frame-pointer -Wl,-z,lazy {flags} sampler.c -o sampler"));
        let tally = assert_samples_unwind(&sandbox, &format!("./sampler {argument}"));
        assert!(tally.complete > 500 && tally.in_plt >= 3 && tally.through_signal > 10, "{tally:?}");
    }
}

#[test]
fn a_bound_program_unwinds_without_a_stop() {
    let sandbox = sandbox();
    sandbox.sh("cc -O2 -fomit-frame-pointer sampler.c -o sampler");
    let tally = assert_samples_unwind(&sandbox, "LD_BIND_NOW=1 ./sampler own-trampoline");
    assert!(tally.complete > 5 && tally.through_signal > 0 && tally.in_binder == 0, "{tally:?}");
}

const RBP: u8 = 6;
const RSP: u8 = 7;
const BASE: u64 = 0x7000;

fn rule(register: u8, offset: i32, return_address: Saved) -> Rule {
    let mut rule = Rule::default();
    rule.cfa = Cfa::Register { register, offset };
    rule.return_address = return_address;
    rule
}

fn bytes_of(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// Walks from 1 with the same rule everywhere.
fn walk(rule: Option<Rule>, words: &[u64]) -> Vec<Result<u64, Stop>> {
    let bytes = bytes_of(words);
    let stack = [StackCopy { address: BASE, bytes: &bytes }];
    let frames = Unwinder::new(Registers::x86_64(1, BASE, BASE), &stack, |_| Ok(rule));
    frames.map(|frame| frame.map(|frame| frame.pc)).collect()
}

#[test]
fn a_walk_says_why_it_stops() {
    let plain = rule(RSP, 8, Saved::AtCfa(-8));
    assert_eq!(walk(Some(plain), &[2, 3]), [Ok(1), Ok(2), Ok(3), Err(Stop::NotCopied(BASE + 16))]);
    assert_eq!(walk(Some(plain), &[2, 0, 3]), [Ok(1), Ok(2)]);
    assert_eq!(walk(Some(rule(RSP, 8, Saved::Undefined)), &[2]), [Ok(1)]);
    assert_eq!(walk(None, &[2]), [Ok(1), Err(Stop::NoRule)]);
    assert_eq!(walk(Some(Rule::default()), &[2]), [Ok(1), Err(Stop::UnsupportedRule)]);
    assert_eq!(walk(Some(rule(RSP, 8, Saved::Unsupported)), &[2]), [Ok(1), Err(Stop::UnsupportedRule)]);
    assert_eq!(walk(Some(rule(3, 8, Saved::AtCfa(-8))), &[2]), [Ok(1), Err(Stop::UnknownRegister(3))]);
    assert_eq!(walk(Some(rule(RSP, -8, Saved::AtCfa(8))), &[2]), [Ok(1), Err(Stop::NoProgress)]);
}

#[test]
fn a_lost_frame_pointer_stops_only_the_rule_that_needs_it() {
    let mut lost = rule(RBP, 8, Saved::AtCfa(-8));
    lost.frame_pointer = Saved::Unsupported;
    assert_eq!(walk(Some(lost), &[2, 3]), [Ok(1), Ok(2), Err(Stop::UnknownRegister(RBP))]);
}

#[test]
fn a_walk_in_circles_ends() {
    let mut signal = rule(RSP, 0, Saved::AtCfa(0));
    signal.is_signal_frame = true;
    let endless = rule(RSP, 8, Saved::AtRegister { register: RBP, offset: 0 });
    for rule in [signal, endless, rule(RBP, 8, Saved::AtCfa(-8))] {
        assert_eq!(walk(Some(rule), &[2, 3]).last(), Some(&Err(Stop::NoProgress)));
    }
}

#[test]
fn a_signal_frame_leads_to_another_stack_and_a_signed_address_is_stripped() {
    let mut signal = rule(31, 0, Saved::AtRegister { register: 31, offset: 8 });
    signal.cfa = Cfa::AtRegister { register: 31, offset: 0, addend: 0 };
    signal.is_signal_frame = true;
    let mut signed = rule(31, 16, Saved::AtCfa(-8));
    signed.is_return_address_signed = true;
    let (alternate, own) = (bytes_of(&[BASE, 0x200]), bytes_of(&[0, 0x0012_3400_0000_0300]));
    let stack = [StackCopy { address: 0x9000, bytes: &alternate }, StackCopy { address: BASE, bytes: &own }];
    let find = |address| {
        Ok(match address {
            0x100 => Some(signal),
            0x200 => Some(signed),
            0x2ff => Some(rule(31, 0, Saved::Undefined)),
            _ => None,
        })
    };
    let frames = Unwinder::new(Registers::aarch64(0x100, 0x9000, 0, 0).with_address_bits(39), &stack, find);
    let frames: Vec<_> = frames.map(Result::unwrap).map(|frame| (frame.pc, frame.sp)).collect();
    assert_eq!(frames, [(0x100, 0x9000), (0x200, BASE), (0x300, BASE + 16)]);
}
