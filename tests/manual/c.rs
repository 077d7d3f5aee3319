//! The examples in C.

use crate::examples::{Scene, Setting, blocks, pair};
use symidx_test_support::cargo;

const SETTINGS: &[Setting] = &[Setting {
    place: "docs/agents.md: C",
    before: "uint32_t pid = $PID;
             uint64_t addresses[] = {$ADDRESS, 16};
             size_t count = 2;",
    after: "",
    prints: &["inner", "app", "(unmapped)"],
}];

#[test]
fn the_examples_run() {
    cargo::build("manual", "--lib");
    let scene = Scene::new();
    let examples = pair(blocks(), "c", SETTINGS);
    for (position, example) in examples.iter().enumerate() {
        let body = scene.source(example);
        let source = format!("#include <stdio.h>\n#include <symidx.h>\nint main(void) {{\n{body}}}\n");
        scene.sandbox.write(&format!("example{position}.c"), source);
    }
    scene.check(
        &examples,
        r#"ln -sf "$(dirname "$(command -v symidx)")/libsymidx.so" libsymidx.so.1
           cc -Wall -Wextra -Werror -I"$REPO/bindings/c/include" example$EXAMPLE.c libsymidx.so.1 -o example
           LD_LIBRARY_PATH=. ./example"#,
    );
}
