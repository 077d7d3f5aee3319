//! Holds back what is wrong with a file until it is known whether that touches an answer.

use crate::messages;
use std::sync::{Arc, Mutex};
use symidx_base::sync::lock;
use symidx_base::text::some_file_names;
use symidx_symbolizer::{Indexer, LogLevel, Module, Warning, WarningKind};

/// Each of these starts with the file's path.
const OF_ONE_FILE: [WarningKind; 4] =
    [WarningKind::NoDebugInfo, WarningKind::Incomplete, WarningKind::IgnoredFile, WarningKind::UnknownLines];
const MAX_NAMED: usize = 5;

#[derive(Clone, Default)]
pub struct HeldWarnings(Arc<Mutex<Vec<Warning>>>);

impl HeldWarnings {
    /// From now on, holds those of `indexer`'s warnings that are about one file. It prints the others.
    pub fn of(indexer: &mut Indexer) -> Self {
        let held = Self::default();
        let list = held.0.clone();
        indexer.on_log = Some(Arc::new(move |entry| match entry.kind.parse() {
            Ok(kind) if OF_ONE_FILE.contains(&kind) => lock(&list).push(Warning::new(kind, entry.message)),
            _ if entry.level == LogLevel::Warning => messages::warning(entry.message),
            _ => messages::show_activity(entry),
        }));
        held
    }

    /// Prints those about `module`, which an answer is in.
    pub fn release(&self, module: &Module) {
        let is_about = |warning: &mut Warning| {
            warning.message.strip_prefix(module.name()).is_some_and(|rest| rest.starts_with(": "))
        };
        lock(&self.0).extract_if(.., is_about).for_each(messages::warning);
    }

    /// All that are held. One stands for all the files that lack debug info.
    pub fn summed_up(&self) -> Vec<Warning> {
        let (mut bare, mut others): (Vec<_>, Vec<_>) =
            lock(&self.0).drain(..).partition(|warning| warning.kind == WarningKind::NoDebugInfo);
        // No package has its debug info.
        bare.retain(|warning| path_in(warning) != "[vdso]");
        if bare.len() > 1 {
            let names = some_file_names(bare.iter().map(path_in), MAX_NAMED);
            let advice = "install their debug packages, or set DEBUGINFOD_URLS";
            let message = format!("{names}: no debug info, so names only; {advice}");
            bare = vec![Warning::new(WarningKind::NoDebugInfo, message)];
        }
        others.append(&mut bare);
        others
    }
}

fn path_in(warning: &Warning) -> &str {
    warning.message.split(": ").next().unwrap_or_default()
}
