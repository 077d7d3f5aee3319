//! Installing and packaging with cargo.

use super::checkout::{AS_RELEASE, VERSION, in_checkout};
use super::user::User;
use symidx_test_support::Sandbox;

#[test]
#[ignore = "longer suite"]
fn cargo_installs_from_a_clone() {
    let sandbox = Sandbox::default();
    in_checkout(
        &sandbox,
        &format!(
            r#"{AS_RELEASE}; cargo install --locked --git "file://$PWD" symidx --debug --root "$HERE/cargo""#
        ),
    );
    let user = User::new(&sandbox, "cargo");
    user.looks_up_a_line();
    user.decodes_an_oops();

    // The rest is the command's to write.
    user.sh("symidx man-pages cargo/share/man/man1");
    assert!(user.sh("man symidx-store-gc").contains("--max-age"));
    let error = sandbox.fails("cargo/bin/symidx man-pages program.c/man1");
    assert!(error.contains("program.c/man1: Not a directory"), "{error}");
    let error = sandbox.fails("cargo/bin/symidx completions bash >/dev/full");
    assert!(error.contains("No space left"), "{error}");
}

#[test]
#[ignore = "longer suite"]
fn the_published_crates_build_alone() {
    in_checkout(&Sandbox::default(), &format!("{AS_RELEASE}; cargo package --locked --workspace"));
}

#[test]
fn the_published_crates_hold_licences_but_no_tests() {
    let sandbox = Sandbox::default();
    let published = in_checkout(
        &sandbox,
        &format!(
            r#"{AS_RELEASE}; cargo package --locked --workspace --no-verify; cp "$CARGO_TARGET_DIR"/package/*.crate "$HERE"
               cargo metadata --no-deps --format-version 1 | jq -r '.packages[] | select(.publish != []) | .name' | sort"#
        ),
    );
    assert_eq!(
        published,
        "symidx\nsymidx-base\nsymidx-builder\nsymidx-crash\nsymidx-demangle\nsymidx-export\nsymidx-format\nsymidx-kernel\nsymidx-model\n\
         symidx-perf-data\nsymidx-reader\nsymidx-store\nsymidx-symbolizer\nsymidx-trace\n"
    );
    for name in published.lines() {
        let extra = sandbox.sh(&format!(
            r#"tar -xf {name}-{VERSION}.crate; cd {name}-{VERSION}
               for licence in LICENSE-{{MIT,APACHE}}; do cmp $licence "$REPO/$licence"; done
               ls -I 'Cargo.*' -I 'LICENSE-*' -I README.md -I examples -I build.rs"#
        ));
        assert_eq!(extra, "src\n", "{name}");
    }
    let pins = sandbox.sh(r"sed -n '/dependencies.symidx-format\]/{n;p}' */Cargo.toml | sort -u");
    assert_eq!(pins, format!("version = \"={VERSION}\"\n"));
}
