//! The manual's examples, compiled and run as they stand in the Markdown.
//!
//! Those in Go and Python are in `tests/system/bindings/manual.rs`, and its commands in `tests/system/manual`.

mod c;
mod examples;
mod links;
mod rust;
#[path = "../../symbolizer/tests/subject/mod.rs"]
mod subject;

use examples::{blocks, blocks_of, fits, pair};

/// An example that is marked `rs` or `rust,ignore` would go unrun.
#[test]
fn each_block_is_in_a_language_that_is_run_or_is_no_program() {
    let run = ["rust", "c", "go", "python"];
    let others = ["", "text", "console", "sh", "make", "spec", "cmake", "dockerfile"];
    for block in blocks() {
        let language = block.language.as_str();
        assert!(run.contains(&language) || others.contains(&language), "{}: {language}", block.place);
    }
}

#[test]
#[should_panic = "a rust block of `page.md: Second` has no setting"]
fn a_block_without_a_setting_fails() {
    let page = "# First\n## Second\n```sh\n# No heading.\n```\n- In a list:\n  ```rust\n  work();\n  ```\n";
    pair(blocks_of("page.md", page), "rust", &[]);
}

#[test]
fn output_must_fit_line_for_line() {
    assert!(fits("main /src/a.c:1\nend\n", "main …/a.c:1\n…"));
    for printed in ["", "main /src/a.c:12", "domain /src/a.c:1", "main /src/a.c:1\nmore"] {
        assert!(!fits(printed, "main …/a.c:1"), "{printed}");
    }
}

#[test]
fn every_link_leads_somewhere() {
    assert_eq!(links::broken_links(env!("CARGO_MANIFEST_DIR").as_ref()), [""; 0]);

    let sandbox = symidx_test_support::Sandbox::default();
    sandbox
        .write("a/b.md", "# The `top`, first\n[1](#the-top-first) [2](../a) [3](b.md#gone) ![4](gone.png)");
    assert_eq!(links::broken_links(&sandbox.path("")), ["a/b.md: b.md#gone", "a/b.md: gone.png"]);
}
