//! What a release wrote must open, and give the same answers, in every later one.
//!
//! The files under `v1*/` are never regenerated or edited. If a test here fails, the code is wrong.

use symidx_test_support::{Sandbox, transcript};

/// Of `find . -type f | sort | xargs sha256sum` in `v1/`.
const V1_DIGEST: &str = "fe6841e0a3721d617342db76bd3a986cad6c470b1b5e6444d72e23817d500850";

/// The same in `v1-release-1.1/`.
const RELEASE_1_1_DIGEST: &str = "5355a703e5b1932d5057ac6ec739587f5fddc04ff9a3af1050d84f59234f2ef5";

/// The same in `v1-release-2.0/`.
const RELEASE_2_0_DIGEST: &str = "5eb7d71b4e886e2076a1d719499545bbb30db5db6f344460a32544cec1a32f83";

/// A sandbox with a copy of `folder`, whose `store` is the sandbox's store.
fn copy_of(folder: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.sh(&format!(r#"cp -r "$REPO"/tests/golden/{folder}/* ."#));
    sandbox
}

fn replay(folder: &str, name: &str) {
    let sandbox = copy_of(folder);
    transcript::replay(&sandbox, &String::from_utf8(sandbox.read(&format!("{name}.answers"))).unwrap());
}

#[test]
fn a_version_1_program_index() {
    replay("v1", "program");
}

#[test]
fn a_version_1_bundle() {
    replay("v1", "bundle");
}

#[test]
fn version_1_snapshots() {
    replay("v1", "snapshots");
}

#[test]
fn what_release_1_1_added_to_version_1() {
    replay("v1-release-1.1", "store");
}

#[test]
fn an_embedded_index() {
    replay("v1-release-2.0", "embedded");
}

#[test]
fn calls() {
    replay("v1-release-2.0", "calls");
}

#[test]
fn a_packaged_store() {
    replay("v1-release-2.0", "packaged");
}

#[test]
fn the_files_are_as_released() {
    for (folder, digest) in
        [("v1", V1_DIGEST), ("v1-release-1.1", RELEASE_1_1_DIGEST), ("v1-release-2.0", RELEASE_2_0_DIGEST)]
    {
        let found = copy_of(folder).sh("find . -type f | sort | xargs sha256sum | sha256sum");
        assert_eq!(found, format!("{digest}  -\n"), "{folder}");
    }
}
