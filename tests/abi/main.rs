//! A C program that is not compiled again must run with today's library.
//!
//! `symidx.h` is release 1.0's header, and is never updated. `root` is a made-up boot of the golden kernel.

use symidx_test_support::{Sandbox, cargo};

/// A sandbox with this folder's files, and today's library under its soname.
fn with_library() -> Sandbox {
    cargo::build("abi", "--lib");
    let sandbox = Sandbox::default();
    sandbox.sh(r#"cp -r "$REPO"/tests/abi/. "$REPO/tests/golden/v1/store" .
                  ln -s "$(dirname "$(command -v symidx)")/libsymidx.so" libsymidx.so.1"#);
    sandbox
}

#[test]
fn an_agent_built_with_the_old_header_runs() {
    let sandbox = with_library();
    sandbox.sh("cc -g -Wall -Werror -Wl,--build-id -I. agent.c libsymidx.so.1 -o agent");
    // The agent asserts each answer, and the library prints nothing.
    assert_eq!(sandbox.sh("LD_LIBRARY_PATH=. ./agent 2>&1"), "");
}

#[test]
fn the_library_exports_each_function_of_the_old_header() {
    let sandbox = with_library();
    let declared = sandbox.sh("grep -o 'symidx_[a-z_]*(' symidx.h | tr -d '(' | sort -u");
    let exported = sandbox.sh("nm -D --defined-only libsymidx.so.1");
    assert_eq!(declared.lines().count(), 10);
    for name in declared.lines() {
        assert!(exported.contains(&format!(" T {name}\n")), "{name} is gone");
    }
}
