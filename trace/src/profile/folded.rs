//! Stacks as lines of text, which flame graphs are drawn from.

use super::model::{Call, Location, Profile};
use super::recording::{Numbered, Weight};
use foldhash::HashMap;
use std::fmt::Write;
use symidx_symbolizer::printable;

/// How [`Profile::folded`] writes a frame.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Style {
    /// Add ` FILE:LINE`.
    pub lines: bool,
    /// Keep C++ functions' parameters and template arguments.
    pub full_names: bool,
    /// End it with its kind: `_[w]` in a process or `_[k]` in the kernel, or if it is inlined, `_[i]` or `_[j]`.
    pub kinds: bool,
}

/// A semicolon would start another frame, and a control character another line.
fn as_one_frame(text: &str) -> String {
    printable(text).replace(';', ":")
}

impl Profile {
    /// Each distinct stack and its [weight](Self::measure), sorted. A stack is the command's name, if that is known,
    /// and then the frames from the outermost, joined by `;`.
    pub fn folded(&self, style: Style) -> impl Iterator<Item = (String, u64)> {
        // Many addresses have one text, and merging stacks by the texts' numbers spares writing most of them out.
        let mut texts = Numbered::default();
        let numbers: Vec<_> =
            self.locations.iter().map(|it| texts.insert_full(self.fold(it, style)).0 as u32).collect();
        let mut merged = HashMap::<Box<[u32]>, Weight>::default();
        let mut key = Vec::new();
        for stack in &self.stacks {
            key.clear();
            key.push(stack.command);
            key.extend(stack.locations.iter().rev().map(|&location| numbers[location as usize]));
            match merged.get_mut(&key[..]) {
                Some(weight) => weight.add(stack.weight),
                None => drop(merged.insert(key[..].into(), stack.weight)),
            }
        }
        let write = |(key, weight): (Box<[u32]>, Weight)| {
            let mut line = as_one_frame(self.text(key[0]));
            let has_command = !line.is_empty();
            line.extend(key[1..].iter().map(|&number| &*texts[number as usize]));
            (if has_command { line } else { line.split_off(1) }, self.measure.weigh(weight))
        };
        let mut lines: Vec<_> = merged.into_iter().map(write).collect();
        lines.sort_unstable();
        // An inlined call and a real one may read alike.
        lines.dedup_by(|later, earlier| {
            let is_same = later.0 == earlier.0;
            earlier.1 = earlier.1.saturating_add(if is_same { later.1 } else { 0 });
            is_same
        });
        lines.into_iter()
    }

    /// With a `;` before each call.
    fn fold(&self, location: &Location, style: Style) -> String {
        let mut text = String::new();
        for &Call { short_name, full_name, file, line, is_inlined, .. } in location.calls.iter().rev() {
            text.push(';');
            text += &as_one_frame(self.text(if style.full_names { full_name } else { short_name }));
            if style.lines && file != 0 {
                let _ = write!(text, " {}:{line}", as_one_frame(self.text(file)));
            }
            if style.kinds {
                text += [["_[w]", "_[i]"], ["_[k]", "_[j]"]][usize::from(location.is_kernel)]
                    [usize::from(is_inlined)];
            }
        }
        text
    }
}
