//! Stacks as lines of text, which other tools draw flame graphs from.

use super::frame::Numbered;
use super::model::{Origin, Profile};
use super::view::{Frame, Style, View, Weights};
use foldhash::HashMap;

impl Profile {
    /// Each distinct stack and its [weight](Self::measure), sorted. A stack is the command's name, if that is known,
    /// and then the frames from the outermost, joined by `;`.
    pub fn folded(&self, style: Style) -> impl Iterator<Item = (String, u64)> + use<> {
        self.view(style).lines().into_iter().map(|(stack, weights)| (stack, weights.now))
    }
}

impl View {
    /// A line for each distinct stack, with its weight. In a comparison, its weight in the base comes before that.
    pub fn folded(&self) -> String {
        let mut text = String::new();
        let mut digits = itoa::Buffer::new();
        for (stack, Weights { now, base }) in self.lines() {
            text += &stack;
            for weight in self.is_comparison.then_some(base).into_iter().chain([now]) {
                text.extend([" ", digits.format(weight)]);
            }
            text.push('\n');
        }
        text
    }

    fn lines(&self) -> Vec<(String, Weights)> {
        // Many frames have one text, and merging stacks by the texts' numbers spares writing most of them out.
        let mut texts = Numbered::default();
        let numbers = Vec::from_iter(self.frames.iter().map(|it| texts.insert_full(self.fold(it)).0 as u32));
        let mut merged = HashMap::<Box<[u32]>, Weights>::default();
        let mut key = Vec::new();
        for stack in &self.stacks {
            key.clear();
            key.extend(self.path(stack).iter().map(|&frame| numbers[frame as usize]));
            match merged.get_mut(&key[..]) {
                Some(weights) => *weights = weights.plus(stack.weights),
                None => drop(merged.insert(key[..].into(), stack.weights)),
            }
        }
        let write = |key: &[u32]| Vec::from_iter(key.iter().map(|&it| &*texts[it as usize])).join(";");
        let mut lines = Vec::from_iter(merged.into_iter().map(|(key, weights)| (write(&key), weights)));
        lines.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        lines
    }

    fn fold(&self, frame: &Frame) -> String {
        let kind = match frame.origin.filter(|_| self.style.kinds) {
            Some(Origin::Kernel) => ["_[k]", "_[j]"][usize::from(frame.is_inlined)],
            Some(_) => ["_[w]", "_[i]"][usize::from(frame.is_inlined)],
            None => "",
        };
        // A semicolon would start another frame.
        self.text(frame.label).replace(';', ":") + kind
    }
}
