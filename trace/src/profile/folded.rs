//! Stacks as lines of text, which other tools draw flame graphs from.

use super::frame::Numbered;
use super::model::{Origin, Profile};
use super::view::{Frame, Style, View, Weights};
use std::io::{self, Write};
use std::ops::Range;
use zerocopy::IntoBytes;

const BUFFER_SIZE: usize = 256 << 10;

/// The distinct lines of a view.
struct Lines {
    /// Sorted. Each text of a frame is there twice: as the end of a line, and with the `;` before the next.
    words: Vec<String>,
    /// The positions of all lines' words, big-endian so that comparing their bytes orders the lines.
    keys: Vec<u32>,
    /// Sorted.
    lines: Vec<(Range<usize>, Weights)>,
}

impl Lines {
    fn word(&self, key: u32) -> &str {
        &self.words[u32::from_be(key) as usize]
    }
}

impl Profile {
    /// Each distinct stack and its [weight](Self::measure), sorted. A stack is the command's name, if that is known,
    /// and then the frames from the outermost, joined by `;`.
    pub fn folded(&self, style: Style) -> impl Iterator<Item = (String, u64)> + use<> {
        let mut all = self.view(style).lines();
        let lines = std::mem::take(&mut all.lines).into_iter();
        lines.map(move |(range, weights)| {
            (all.keys[range].iter().map(|&key| all.word(key)).collect(), weights.now)
        })
    }
}

impl View {
    /// Writes a line for each distinct stack, with its weight. In a comparison, its weight in the base comes before that.
    pub fn write_folded(self, mut out: impl Write) -> io::Result<()> {
        let is_comparison = self.is_comparison;
        let all = self.lines();
        let (mut buffer, mut digits) = (Vec::new(), itoa::Buffer::new());
        // Most of a line is the start of the last. This is that one, and where each of its words ends.
        let (mut last, mut text, mut ends): (&[_], _, _) = (&[], Vec::new(), Vec::new());
        for (range, Weights { now, base }) in &all.lines {
            let keys = &all.keys[range.clone()];
            ends.truncate(keys.iter().zip(last).take_while(|(a, b)| a == b).count());
            text.truncate(ends.last().copied().unwrap_or(0));
            for &key in &keys[ends.len()..] {
                text.extend_from_slice(all.word(key).as_bytes());
                ends.push(text.len());
            }
            last = keys;
            buffer.extend_from_slice(&text);
            for &weight in is_comparison.then_some(base).into_iter().chain([now]) {
                buffer.push(b' ');
                buffer.extend_from_slice(digits.format(weight).as_bytes());
            }
            buffer.push(b'\n');
            if buffer.len() >= BUFFER_SIZE {
                out.write_all(&buffer)?;
                buffer.clear();
            }
        }
        out.write_all(&buffer)
    }

    fn lines(self) -> Lines {
        // Many frames have one text.
        let mut texts = Numbered::default();
        let kinds = self.frames.iter().map(|frame| texts.insert_full((frame.label, self.kind_of(frame))).0);
        let kinds = Vec::from_iter(kinds);
        // A semicolon would start another frame.
        let spelled =
            Vec::from_iter(texts.iter().map(|&(label, kind)| self.text(label).replace(';', ":") + kind));
        let mut words = Vec::from_iter(spelled.iter().flat_map(|text| [text.clone(), format!("{text};")]));
        words.sort_unstable();
        words.dedup();
        let key_of = |word: &str| (words.partition_point(|other| **other < *word) as u32).to_be();
        let of_text = Vec::from_iter(spelled.iter().map(|text| [key_of(&format!("{text};")), key_of(text)]));
        let inner = Vec::from_iter(kinds.iter().map(|&text| of_text[text][0]));

        let mut keys = self.paths;
        for stack in &self.stacks {
            if let Some((last, rest)) = keys[stack.path.clone()].split_last_mut() {
                rest.iter_mut().for_each(|frame| *frame = inner[*frame as usize]);
                *last = of_text[kinds[*last as usize]][1];
            }
        }
        let mut lines = Vec::from_iter(self.stacks.into_iter().map(|stack| (stack.path, stack.weights)));
        let bytes = |range: &Range<usize>| keys[range.clone()].as_bytes();
        lines.sort_unstable_by(|a, b| bytes(&a.0).cmp(bytes(&b.0)));
        lines.dedup_by(|next, first| {
            let is_same = bytes(&next.0) == bytes(&first.0);
            first.1 = if is_same { first.1.plus(next.1) } else { first.1 };
            is_same
        });
        Lines { words, keys, lines }
    }

    fn kind_of(&self, frame: &Frame) -> &'static str {
        match frame.origin.filter(|_| self.style.kinds) {
            Some(Origin::Kernel) => ["_[k]", "_[j]"][usize::from(frame.is_inlined)],
            Some(_) => ["_[w]", "_[i]"][usize::from(frame.is_inlined)],
            None => "",
        }
    }
}
