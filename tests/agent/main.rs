//! The symbolizer as an always-on agent uses it: within a budget, in time, and in somebody else's process.

mod counters;
mod defaults;
mod guest;
mod modes;
mod off_box;
#[path = "../../symbolizer/tests/subject/mod.rs"]
mod subject;
mod waiting;

use std::sync::{Arc, Mutex};
use subject::{RETURNS, Site, Subject, config, describe, library, program};
use symidx_symbolizer::{Config, Mode, Symbolizer};
use symidx_test_support::Sandbox;

/// The program `alpha`, which has opened `one.so`.
struct Scene {
    subject: Subject,
    alpha: Site,
    one: Site,
    sandbox: Sandbox,
}

impl Scene {
    fn new() -> Self {
        Self::after("")
    }

    /// `script` may change the two files before they are run.
    fn after(script: &str) -> Self {
        let sandbox = Sandbox::default();
        program(&sandbox, "alpha", "");
        library(&sandbox, "one", "");
        sandbox.sh(script);
        let mut subject = Subject::start(&sandbox, "exec ./alpha");
        let [alpha, one] = ["probe", "open ./one.so"].map(|command| subject.site(command));
        Self { subject, alpha, one, sandbox }
    }

    fn config(&self, mode: Mode) -> Config {
        let mut config = config(&self.sandbox);
        config.indexer.mode = mode;
        config.indexer.budget.child_program = env!("CARGO_BIN_EXE_symidx").into();
        config
    }

    /// Its children run the shell `script` first, with the input's path in `$3`.
    fn config_with_child(&self, script: &str) -> Config {
        let (folder, command) = (self.sandbox.path(""), env!("CARGO_BIN_EXE_symidx"));
        self.sandbox.write(
            "text",
            format!("#!/bin/sh\ncd '{}'\n{script}\nexec '{command}' \"$@\"\n", folder.display()),
        );
        // A program that this process has written may still be open in another test's child.
        self.sandbox.sh("install text child");
        let mut config = self.config(Mode::InChild);
        config.indexer.budget.child_program = self.sandbox.path("child");
        config
    }

    /// The frames or the reason, and then why there are no lines.
    fn ask(&self, symbolizer: &Symbolizer, site: Site) -> String {
        let stack = symbolizer.symbolize_process(self.subject.pid, &[site.address], RETURNS);
        let answer = stack.iter().next().unwrap();
        let why = answer.module.and_then(|module| module.why_no_lines());
        describe(answer) + &why.map(|why| format!(" ({})", why.reason)).unwrap_or_default()
    }

    fn has_index_of(&self, file: &str) -> bool {
        self.sandbox.path(format!("store/buildid/{}/v1.symidx", self.sandbox.build_id(file))).exists()
    }
}

/// Collects lines of `KIND: MESSAGE`.
fn log_of(config: &mut Config) -> Arc<Mutex<Vec<String>>> {
    let lines = Arc::new(Mutex::new(Vec::new()));
    let written = lines.clone();
    config.indexer.on_log =
        Some(Arc::new(move |entry| written.lock().unwrap().push(format!("{}: {entry}", entry.kind))));
    lines
}
