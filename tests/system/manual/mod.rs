//! The manual's shell commands, run as they stand in the Markdown. `docs/dev/testing.md` has the rules.

use crate::bindings::examples::{Block, blocks, line_fits};
use crate::bindings::libraries;
use crate::release::archives::downloaded;
use symidx_test_support::{Sandbox, corpus, guest};

const MORE: &str = "…";
const END: &str = "@@@ ";

/// The starts of the commands that are not run here, each with what runs it instead.
const RUN_ELSEWHERE: [(&str, &str); 4] = [
    ("cargo run --release", "it would take a release build; tests/cli/example.rs does the same"),
    ("cargo test", ".ci/run"),
    ("make -C bindings/babeltrace2", "traces::babeltrace2"),
    ("babeltrace2 trace", "traces::babeltrace2"),
];

const PAGES: [&str; 11] = [
    "README",
    "install",
    "kernels",
    "crashes",
    "profiles",
    "shipping",
    "stores",
    "agents",
    "tools",
    "reference",
    "limits",
];

struct Step {
    command: String,
    /// `None` if the page does not show it.
    output: Option<Vec<String>>,
}

fn page_of(block: &Block) -> &str {
    block.place.trim_start_matches("docs/").split(".md").next().unwrap()
}

fn steps_of(page: &str) -> Vec<Step> {
    let mut steps = Vec::<Step>::new();
    for block in blocks().iter().filter(|block| page_of(block) == page) {
        for line in block.code.lines() {
            match (&*block.language, line.strip_prefix("$ ")) {
                ("sh", _) => steps.push(Step { command: line.into(), output: None }),
                ("console", Some(command)) => {
                    steps.push(Step { command: command.into(), output: Some(Vec::new()) })
                }
                ("console", None) => steps.last_mut().unwrap().output.as_mut().unwrap().push(line.into()),
                _ => {}
            }
        }
    }
    steps.retain(|step| !RUN_ELSEWHERE.iter().any(|(start, _)| step.command.starts_with(start)));
    steps
}

/// A line without what differs from run to run: the width of its columns, and any number but a line of `app.c`.
fn masked(line: &str) -> String {
    let line = Vec::from_iter(line.split_whitespace()).join(" ");
    let mut masked = String::new();
    for piece in line.split_inclusive(|c: char| !c.is_ascii_alphanumeric()) {
        let word = piece.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
        let is_hex = word.len() > 1 && word.chars().all(|c| c.is_ascii_hexdigit());
        let is_number =
            (is_hex || word.contains(|c: char| c.is_ascii_digit())) && !masked.ends_with("app.c:");
        masked += if is_number { "N" } else { word };
        masked += &piece[word.len()..];
    }
    masked.replace("[ ", "[")
}

fn fits(printed: &[&str], shown: &[String]) -> bool {
    let is_like = |line: &str, shown: &str| line_fits(&masked(line), &masked(shown));
    if !shown.iter().any(|line| line == MORE) {
        return printed.len() == shown.len()
            && printed.iter().zip(shown).all(|(line, shown)| is_like(line, shown));
    }
    let mut printed = printed.iter();
    shown.iter().filter(|line| *line != MORE).all(|shown| printed.any(|line| is_like(line, shown)))
}

/// A recording has a few samples in code without names, or none.
fn is_chance_warning(command: &str, line: &str) -> bool {
    command.starts_with("symidx profile") && line.starts_with("symidx: warning: ")
}

fn run(sandbox: &Sandbox, page: &str) {
    let steps = steps_of(page);
    assert!(!steps.is_empty(), "{page}");
    let mut script = format!(
        "source \"$REPO/tests/system/manual/scenes.sh\"; {page}_scene >&2\nset +euo pipefail; exec 2>&1\n"
    );
    steps.iter().for_each(|step| script += &format!("{}\nprintf '\\n{END}%s\\n' $?\n", step.command));
    let printed =
        sandbox.sh(&script).replace(sandbox.path("").to_str().unwrap().trim_end_matches('/'), "/src");
    let mut lines = printed.lines();
    let mut failures = String::new();
    for Step { command, output } in &steps {
        let own = Vec::from_iter(lines.clone().take_while(|line| !line.starts_with(END)));
        let status = &lines.nth(own.len()).unwrap()[END.len()..];
        let is_shown = |line: &&str| {
            !line.is_empty() && !line.starts_with("bash: line ") && !is_chance_warning(command, line)
        };
        let own = Vec::from_iter(own.into_iter().filter(is_shown));
        let may_fail = output
            .iter()
            .flatten()
            .any(|line| line.starts_with("symidx: error") || line.starts_with("symidx-crash"));
        if status != "0" && !may_fail || output.as_ref().is_some_and(|shown| !fits(&own, shown)) {
            failures +=
                &format!("\n$ {command}\nended with {status}, and printed\n{:.4000}\n", own.join("\n"));
        }
    }
    assert!(failures.is_empty(), "{page}:{failures}");
}

#[test]
fn each_page_with_commands_is_run() {
    let all = blocks();
    let mut in_shell = all.iter().filter(|block| matches!(&*block.language, "sh" | "console"));
    assert!(in_shell.all(|block| PAGES.contains(&page_of(block))));
    for (start, _) in RUN_ELSEWHERE {
        assert!(all.iter().any(|block| block.code.contains(start)), "{start}");
    }
}

#[test]
fn only_what_varies_may_differ() {
    let shown = ["0x11d7 in main /src/app.c:18:5".to_owned()];
    assert!(fits(&["0xbeef  in main /src/app.c:18:11"], &shown));
    for printed in [&["0x11d7 in main /src/app.c:19:5"][..], &["0x11d7 in serve /src/app.c:18:5"], &[]] {
        assert!(!fits(printed, &shown) && !fits(printed, &[shown[0].clone(), MORE.into()]));
    }
}

#[test]
fn the_readme_and_kernels() {
    let sandbox = Sandbox::default();
    let script = include_str!("../traces/guest.sh");
    guest::boot(&sandbox, corpus::KERNEL_6_12, "MODULES='loop xfs' CRASH=1", script);
    ["README", "kernels"].iter().for_each(|page| run(&sandbox, page));
}

#[test]
fn installing() {
    run(&downloaded(), "install");
}

#[test]
fn agents() {
    let sandbox = Sandbox::default();
    libraries::install(&sandbox);
    run(&sandbox, "agents");
}

#[test]
fn the_other_pages() {
    let has_own_test = |page: &&str| ["README", "kernels", "install", "agents"].contains(page);
    PAGES.into_iter().filter(|page| !has_own_test(page)).for_each(|page| run(&Sandbox::default(), page));
}

#[test]
fn cmake_installs_a_stripped_program_with_its_index() {
    let recipe = blocks().into_iter().find(|block| block.language == "cmake").unwrap().code;
    let sandbox = Sandbox::default();
    let start = "cmake_minimum_required(VERSION 3.14)\nproject(app C)\nadd_executable(app app.c)";
    let answer = sandbox.write("CMakeLists.txt", format!("{start}\n{recipe}\n")).sh(
        r#"cp "$REPO/examples/app.c" .
           { cmake -B build -DCMAKE_BUILD_TYPE=RelWithDebInfo; cmake --build build; cmake --install build --strip --prefix usr; } >&2
           readelf -S usr/bin/app; symidx lookup usr/bin/app count_request+7"#,
    );
    assert!(answer.contains("app.c:18:") && !answer.contains(".debug_info"), "{answer}");
}
