//! Warnings that do not repeat.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt::Display;
use symidx_symbolizer::WarningSink;

/// Says each thing once, and only so many things.
pub struct Warnings {
    sink: Option<WarningSink>,
    topics: RefCell<HashSet<String>>,
}

impl Warnings {
    pub fn new(sink: Option<WarningSink>) -> Self {
        Self { sink, topics: RefCell::default() }
    }

    pub fn say(&self, message: &str) {
        self.about(message, message);
    }

    /// Gives the first warning on `topic`.
    pub fn about(&self, topic: &str, message: impl Display) {
        const MAX_TOPICS: usize = 50;
        let mut topics = self.topics.borrow_mut();
        if let Some(sink) = &self.sink
            && topics.len() < MAX_TOPICS
            && !topics.contains(topic)
        {
            topics.insert(topic.into());
            sink(&message.to_string());
        }
    }
}
