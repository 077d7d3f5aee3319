//! A table of functions or lines, with what each weighs itself and with all that it calls.

use super::view::{Frame, View, Weights, percent};
use foldhash::HashMap;
use std::fmt::Write;
use symidx_symbolizer::source::{SourcePlace, SourceReader};

/// A longer name of a module does not widen its column.
const MAX_MODULE_WIDTH: usize = 24;

struct Row {
    /// The heaviest of those that it stands for.
    frame: u32,
    own: Weights,
    total: Weights,
    /// A stack counts once towards the total, however often it has the row.
    last_stack: usize,
}

impl View {
    /// A row for each function, or with [`lines`](super::Style::lines) for each of its lines, the heaviest by itself first. In a
    /// comparison, the greatest change comes first. With `sources`, a row's text follows it.
    pub fn top(&self, mut sources: Option<&mut SourceReader>) -> String {
        let total = self.total();
        let share = |weight: u64| format!("{:.2}%", percent(weight as f64, total.now));
        let change = |weights: Weights| format!("{:+.2}%", percent(weights.change(), total.base));
        let cells = |it: Weights| match self.is_comparison {
            true => vec![change(it), it.base.to_string(), it.now.to_string()],
            false => vec![share(it.now), it.now.to_string()],
        };
        let titles: &[&str] = match self.is_comparison {
            true => &["change", "base", "self", "change", "base", "total"],
            false => &["self%", "self", "total%", "total"],
        };
        let rows = self.rows();
        let table = Vec::from_iter(rows.iter().map(|row| [cells(row.own), cells(row.total)].concat()));
        let width_of =
            |(at, title): (usize, &&str)| table.iter().map(|row| row[at].len()).fold(title.len(), usize::max);
        let widths = Vec::from_iter(titles.iter().enumerate().map(width_of));
        let module_width = rows.iter().map(|row| self.text(self.frame(row.frame).module).chars().count());
        let module_width = module_width.max().unwrap_or(0).clamp("module".len(), MAX_MODULE_WIDTH);

        let line = |text: &mut String, mark: char, cells: &[&str], module: &str, name: &str| {
            text.push(mark);
            cells.iter().zip(&widths).for_each(|(cell, width)| _ = write!(text, " {cell:>width$} "));
            let _ = write!(text, " {module:module_width$}  {name}");
        };
        let unit =
            if self.measure.is_period && self.measure.is_time() { "; the weights are in ns" } else { "" };
        let mut text = format!("# {}{unit}\n", self.summary());
        line(&mut text, '#', titles, "module", if self.style.lines { "line" } else { "function" });
        for (row, cells) in rows.iter().zip(&table) {
            let frame = self.frame(row.frame);
            let module = if frame.module == 0 { "-" } else { self.text(frame.module) };
            text.push('\n');
            line(
                &mut text,
                ' ',
                &Vec::from_iter(cells.iter().map(String::as_str)),
                module,
                self.text(frame.label),
            );
            // The source is that of the later build.
            if let Some(sources) = sources.as_mut().filter(|_| frame.line != 0 && row.total.now > 0) {
                let start_line = Some(frame.start_line).filter(|&line| line != 0);
                let place = SourcePlace {
                    function: self.text(frame.name),
                    file: self.text(frame.file),
                    line: frame.line,
                    start_line,
                };
                text.extend(sources.excerpt(&place).map(|excerpt| excerpt.to_string()));
            }
        }
        text + "\n"
    }

    fn rows(&self) -> Vec<Row> {
        let key_of = |frame: &Frame| {
            // The files of two builds may have different names.
            let has_line = frame.label != frame.name;
            (frame.label, if self.is_comparison || has_line { 0 } else { frame.module })
        };
        let mut positions = HashMap::default();
        let mut rows = Vec::new();
        let mut position_of = |(frame, number): (&Frame, u32)| {
            frame.origin?;
            Some(*positions.entry(key_of(frame)).or_insert_with(|| {
                rows.push(Row {
                    frame: number,
                    own: Weights::default(),
                    total: Weights::default(),
                    last_stack: usize::MAX,
                });
                rows.len() - 1
            }))
        };
        let positions = Vec::from_iter(self.frames.iter().zip(0..).map(&mut position_of));
        let mut frame_weights = vec![0u64; self.frames.len()];
        for (number, stack) in self.stacks.iter().enumerate() {
            let path = self.path(stack);
            let leaf = if self.style.reverse { path.first() } else { path.last() };
            if let Some(row) = leaf.and_then(|&frame| positions[frame as usize]).map(|at| &mut rows[at]) {
                row.own = row.own.plus(stack.weights);
            }
            for &frame in path {
                let Some(row) = positions[frame as usize].map(|at| &mut rows[at]) else { continue };
                frame_weights[frame as usize] =
                    frame_weights[frame as usize].saturating_add(stack.weights.now);
                if frame_weights[frame as usize] > frame_weights[row.frame as usize] {
                    row.frame = frame;
                }
                if std::mem::replace(&mut row.last_stack, number) != number {
                    row.total = row.total.plus(stack.weights);
                }
            }
        }
        rows.retain(|row| row.total.now > 0 || row.total.base > 0);
        let size = |it: Weights| std::cmp::Reverse(it.now.abs_diff(it.base));
        rows.sort_by_key(|row| (size(row.own), size(row.total), self.text(self.frame(row.frame).label)));
        rows
    }
}
