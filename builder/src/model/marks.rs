//! Where inlined calls and copies of source lines start, by source file.

use super::calls::{CallLog, MarkedFile};
use super::code::{Code, Function};
use foldhash::HashMap;
use rayon::prelude::*;
use symidx_format::calls::Mark;

/// Adds the names and the functions that it needs to `code`.
pub fn by_file(log: &CallLog, code: &mut Code) -> Vec<MarkedFile> {
    let mut files = HashMap::<_, (Vec<_>, Vec<_>)>::default();
    for unit in &log.units {
        unit.entries.iter().for_each(|&(file, function, address)| {
            files.entry(file).or_default().0.push((function, address))
        });
        unit.statements
            .iter()
            .for_each(|&(file, line, address)| files.entry(file).or_default().1.push((address, line)));
    }
    // The log's numbers depend on timing, so they decide no order.
    let mut files = Vec::from_iter(files);
    files.sort_unstable_by_key(|(file, _)| log.names.get(*file));
    let mut known: HashMap<Function, u32> = code.functions.iter().copied().zip(0..).collect();
    let mut marked = Vec::new();
    for (file, (mut entries, statements)) in files {
        let path = code.names.intern(log.names.get(file));
        let mut marks =
            Vec::from_iter(statements.into_iter().map(|(address, line)| (address, Mark::Line(line))));
        let mut functions = Vec::new();
        entries.sort_unstable_by(|a, b| {
            a.0.start_line
                .cmp(&b.0.start_line)
                .then_with(|| log.names.get(a.0.name).cmp(log.names.get(b.0.name)))
        });
        for calls in entries.chunk_by(|a, b| a.0 == b.0) {
            marks.extend(calls.iter().map(|&(_, address)| (address, Mark::Entry(functions.len() as u32))));
            let function = Function { name: code.names.intern(log.names.get(calls[0].0.name)), ..calls[0].0 };
            functions.push(*known.entry(function).or_insert_with(|| {
                code.functions.push(function);
                code.functions.len() as u32 - 1
            }));
        }
        marked.extend((!marks.is_empty()).then_some(MarkedFile { path, functions, marks }));
    }
    marked.par_iter_mut().for_each(|file| {
        file.marks.sort_unstable();
        file.marks.dedup();
    });
    marked
}
