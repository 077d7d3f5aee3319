//! Warnings that do not repeat.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt::Display;
use symidx_symbolizer::{Indexer, Module, WarningKind};

/// What a warning is about, where many lines would each word it differently.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    UnknownSlide,
    OtherBoot,
    OtherSize,
    Message(String),
}

type OnUse = Box<dyn Fn(&Module) + Send>;

/// Says each thing once, and only so many things.
pub struct Warnings {
    indexer: Indexer,
    topics: RefCell<HashSet<Topic>>,
    pub on_use: Option<OnUse>,
}

impl Warnings {
    /// They go to `indexer`'s listeners.
    pub fn new(indexer: Indexer) -> Self {
        Self { indexer, topics: RefCell::default(), on_use: None }
    }

    pub fn say(&self, kind: WarningKind, message: impl Display) {
        self.about(Topic::Message(message.to_string()), kind, message);
    }

    /// An answer is in `module`.
    #[inline]
    pub fn note_use(&self, module: &Module) {
        self.on_use.iter().for_each(|tell| tell(module));
    }

    pub fn has_said_any(&self) -> bool {
        !self.topics.borrow().is_empty()
    }

    /// Gives the first warning on `topic`.
    pub fn about(&self, topic: Topic, kind: WarningKind, message: impl Display) {
        const MAX_TOPICS: usize = 50;
        let mut topics = self.topics.borrow_mut();
        if topics.len() < MAX_TOPICS && topics.insert(topic) {
            self.indexer.warn(kind, message);
        }
    }
}
