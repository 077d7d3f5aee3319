//! A program that was written against release 1.1 must keep working.
//!
//! Nothing under `frozen/` is ever edited. If a test here fails or does not compile, the code is wrong.

// A later rustfmt, lint or deprecation must not force an edit.
#[rustfmt::skip]
#[allow(warnings, clippy::all)]
#[path = "frozen/rust/mod.rs"]
mod frozen;

use symidx_test_support::released::Release;

const RELEASE: Release = Release("release_1_1");

#[test]
fn command_lines_print_what_they_did() {
    RELEASE.replay_commands();
}

#[test]
fn the_c_program_runs_with_either_header() {
    RELEASE.run_c_program();
}

#[test]
fn the_c_library_exports_all_that_it_did() {
    assert_eq!(RELEASE.check_c_exports(), 27);
}

#[test]
fn the_frozen_files_are_unedited() {
    assert_eq!(RELEASE.digest(), "582986ea9ef453e2f6836df619dcfe87ad4a585fb9e9034278b1a73671600826");
}
