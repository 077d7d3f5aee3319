//! The files and builds that requests name, each opened once.

use super::flags::Settings;
use crate::drop_in::binary::{Binary, Refusal, os_message};
use crate::drop_in::parse::llvm::ModuleName;
use crate::target::DebugSearch;
use std::collections::HashMap;
use symidx_symbolizer::{Config, Indexer, OpenOptions, Servers, Symbolizer};

/// All files are closed when this many are open.
const MAX_OPEN_FILES: usize = 4096;

/// Why a module cannot be opened.
#[derive(Clone)]
pub struct Failure {
    /// In the original's words.
    pub message: String,
    /// Whether the original would keep quiet, having reported it before.
    pub is_repeat: bool,
}

pub struct Modules {
    indexer: Indexer,
    symbolizer: Symbolizer,
    options: OpenOptions,
    untags: bool,
    opened: HashMap<ModuleName, Result<Binary, String>>,
}

impl Modules {
    pub fn new(settings: &Settings) -> Self {
        let flags = &settings.flags;
        let mut indexer =
            DebugSearch { debug_dir: flags.debug_file_directory.clone(), ..DebugSearch::default() }.indexer();
        if flags.no_debuginfod {
            indexer.servers = Servers::default();
        }
        let mut options = OpenOptions::default();
        options.dwp.clone_from(&flags.dwp);
        let symbolizer = Symbolizer::new(Config::for_scripts(indexer.clone()));
        Self { indexer, symbolizer, options, untags: settings.untags, opened: HashMap::new() }
    }

    pub fn get(&mut self, name: &ModuleName) -> Result<&Binary, Failure> {
        let is_known = self.opened.contains_key(name);
        if !is_known {
            if self.opened.len() >= MAX_OPEN_FILES {
                self.opened.clear();
            }
            self.opened.insert(name.clone(), self.open(name));
        }
        let is_repeat = is_known && matches!(name, ModuleName::File(_));
        self.opened[name].as_ref().map_err(|message| Failure { message: message.clone(), is_repeat })
    }

    fn open(&self, name: &ModuleName) -> Result<Binary, String> {
        let mut binary = match name {
            ModuleName::File(path) => {
                Binary::open(path, &self.symbolizer, &self.options).map_err(describe)?
            }
            ModuleName::BuildId(hex) => {
                let index = hex.parse().ok().and_then(|id| self.indexer.by_build_id(&id).ok());
                Binary::of_index(index.ok_or("could not find build ID")?)
            }
        };
        binary.untags_symbols = self.untags;
        Ok(binary)
    }
}

fn describe(refusal: Refusal) -> String {
    match refusal {
        Refusal::Unreadable(error) => os_message(&error),
        Refusal::Directory => "Is a directory".into(),
        Refusal::Archive => "No object file for requested architecture".into(),
        Refusal::Empty | Refusal::NotAnObject => "The file was not recognized as a valid object file".into(),
        Refusal::Damaged(cause) => cause,
    }
}
