//! Finds the manual's examples, and puts each in its setting. The system tests use this too.

use super::subject::{Subject, program};
use std::fs;
use std::path::Path;
use symidx_test_support::Sandbox;

/// A fenced block of the manual.
pub struct Block {
    /// Its page and heading, such as `docs/agents.md: Any target`.
    pub place: String,
    pub language: String,
    pub code: String,
}

/// What an example assumes, and what it must print. [`Scene::fill`] has the `$NAMES` that these may use.
pub struct Setting {
    /// As in [`Block`]. Blocks under one heading take their settings in order.
    pub place: &'static str,
    pub before: &'static str,
    pub after: &'static str,
    /// Each line of both its outputs. `…` stands for any text within a line.
    pub prints: &'static [&'static str],
}

/// A block in its setting.
pub struct Example {
    pub setting: &'static Setting,
    pub code: String,
}

/// The blocks of the README and of `docs`.
pub fn blocks() -> Vec<Block> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs::read_dir(root.join("docs")).unwrap();
    let mut pages: Vec<_> =
        docs.map(|file| format!("docs/{}", file.unwrap().file_name().display())).collect();
    pages.retain(|page| page.ends_with(".md"));
    pages.push("README.md".into());
    pages.iter().flat_map(|page| blocks_of(page, &fs::read_to_string(root.join(page)).unwrap())).collect()
}

pub fn blocks_of(page: &str, text: &str) -> Vec<Block> {
    let mut blocks = Vec::new();
    let mut heading = "";
    let mut lines = text.lines();
    while let Some(line) = lines.next() {
        if line.starts_with('#') {
            heading = line.trim_start_matches(['#', ' ']);
        } else if let Some((indent, language)) = line.split_once("```") {
            let code = lines.by_ref().take_while(|line| line.trim() != "```");
            let code: Vec<_> = code.map(|line| line.strip_prefix(indent).unwrap_or(line)).collect();
            blocks.push(Block {
                place: format!("{page}: {heading}"),
                language: language.into(),
                code: code.join("\n"),
            });
        }
    }
    blocks
}

/// Pairs the blocks of a language with their settings. Neither may be left over.
pub fn pair(blocks: Vec<Block>, language: &str, settings: &'static [Setting]) -> Vec<Example> {
    let mut unused = Vec::from_iter(settings);
    let mut examples = Vec::new();
    for Block { place, code, .. } in blocks.into_iter().filter(|block| block.language == language) {
        let position = unused.iter().position(|setting| setting.place == place);
        let position = position.unwrap_or_else(|| panic!("a {language} block of `{place}` has no setting"));
        examples.push(Example { setting: unused.remove(position), code });
    }
    assert!(unused.is_empty(), "a setting of `{}` has no {language} block", unused[0].place);
    examples
}

/// The program `app`, with its index `app.symidx`, and a process that runs it.
pub struct Scene {
    pub sandbox: Sandbox,
    values: Vec<(&'static str, String)>,
    _subject: Subject,
}

impl Scene {
    pub fn new() -> Self {
        let sandbox = Sandbox::default();
        // The manual names this build ID, and `main+0x10`, which optimized code might not reach.
        program(&sandbox, "app", "-O0 -no-pie -Wl,--build-id=0x5c771a4c12922957");
        sandbox.sh("symidx build app");
        let mut subject = Subject::start(&sandbox, "exec ./app");
        let site = subject.site("probe");
        let values = vec![
            ("$PID", subject.pid.to_string()),
            ("pid:1234", format!("pid:{}", subject.pid)),
            // An instruction in `inner`, inlined in `app`, and the two lines. `app` is loaded where it was linked.
            ("$ADDRESS", format!("{:#x}", site.address - 1)),
            ("$INNER", site.inner_line.to_string()),
            ("$OUTER", site.outer_line.to_string()),
        ];
        Self { sandbox, values, _subject: subject }
    }

    fn fill(&self, text: &str) -> String {
        self.values.iter().fold(text.into(), |text, (name, value)| text.replace(name, value))
    }

    /// An example's statements, between those of its setting.
    pub fn source(&self, Example { setting, code }: &Example) -> String {
        self.fill(&format!("{}\n{code}\n{}\n", setting.before, setting.after))
    }

    /// Runs `script` for each example, with an empty store and the example's position in `$EXAMPLE`.
    pub fn check(&self, examples: &[Example], script: &str) {
        let mut failures = String::new();
        for (position, Example { setting, .. }) in examples.iter().enumerate() {
            let output =
                self.sandbox.run(&format!("exec 2>&1; rm -rf store; export EXAMPLE={position}; {script}"));
            let printed = String::from_utf8_lossy(&output.stdout);
            let expected = self.fill(&setting.prints.join("\n"));
            if !output.status.success() || !fits(&printed, &expected) {
                let Setting { place, .. } = setting;
                failures += &format!("\n{place} ({}) printed\n{printed}and not\n{expected}\n", output.status);
            }
        }
        assert!(failures.is_empty(), "{failures}");
    }
}

pub fn fits(printed: &str, expected: &str) -> bool {
    printed.lines().count() == expected.lines().count()
        && printed.lines().zip(expected.lines()).all(|(line, pattern)| line_fits(line, pattern))
}

pub fn line_fits(line: &str, pattern: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('…') else { return line == pattern };
    let Some(rest) = line.strip_prefix(start) else { return false };
    (0..=rest.len()).filter_map(|skipped| rest.get(skipped..)).any(|end| line_fits(end, pattern))
}
