//! Threads as text.

use super::report::{Frame, FrameKind, Thread, Threads};
use super::signal;
use crate::file_names::short_path;
use indexmap::IndexMap;
use std::fmt;
use std::sync::Arc;
use symidx_symbolizer::{Reason, printable};

/// A recursion through up to this many frames is shown once, if that spares at least as many.
const MAX_CYCLE: usize = 32;

impl fmt::Display for Threads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut groups = IndexMap::<_, Vec<&Thread>>::new();
        for thread in &self.threads {
            let frames = Vec::from_iter(thread.stack.iter().map(Arc::as_ptr));
            groups.entry((frames, thread.signal, &thread.why_truncated)).or_default().push(thread);
        }
        for (position, group) in groups.values().enumerate() {
            f.write_str(if position > 0 { "\n" } else { "" })?;
            write_heading(f, group)?;
            write_stack(f, group[0])?;
        }
        Ok(())
    }
}

fn write_heading(f: &mut fmt::Formatter<'_>, group: &[&Thread]) -> fmt::Result {
    if let [_] = group { f.write_str("Thread ") } else { write!(f, "{} threads: ", group.len()) }?;
    for (position, thread) in group.iter().enumerate() {
        write!(f, "{}{}", if position > 0 { ", " } else { "" }, thread.tid)?;
        // A name stands after the last of the threads in a row that have it.
        let name = thread
            .name
            .as_ref()
            .filter(|_| group.get(position + 1).is_none_or(|next| next.name != thread.name));
        name.iter().try_for_each(|name| write!(f, " ({})", printable(name)))?;
    }
    group[0].signal.iter().try_for_each(|&number| write!(f, ": {}", signal::name(number)))?;
    group[0].fault_address.iter().try_for_each(|address| write!(f, " at address {:#x}", address.0))?;
    f.write_str("\n")
}

fn write_stack(f: &mut fmt::Formatter<'_>, thread: &Thread) -> fmt::Result {
    let (stack, mut depth, mut last_doubt) = (&thread.stack[..], 0, None);
    while depth < stack.len() {
        let (length, repeats) = cycle_at(&stack[depth..]).unwrap_or((1, 0));
        for (frame, number) in stack[depth..depth + length].iter().zip(depth..) {
            if let Some(why) = frame.doubt.as_ref().filter(|&why| last_doubt.replace(why) != Some(why)) {
                writeln!(f, "    Frames may be missing here. {}", printable(why))?;
            }
            write_frame(f, number, frame)?;
        }
        match (length, repeats) {
            (_, 0) => {}
            (1, _) => writeln!(f, "    That frame comes {repeats} more times.")?,
            _ => writeln!(f, "    Those {length} frames come {repeats} more times.")?,
        }
        depth += length * (repeats + 1);
    }
    thread
        .why_truncated
        .iter()
        .try_for_each(|why| writeln!(f, "    The stack is cut short: {}", printable(why)))
}

/// The length of the shortest cycle that `frames` start with, and how often it comes again.
fn cycle_at(frames: &[Arc<Frame>]) -> Option<(usize, usize)> {
    (1..=MAX_CYCLE.min(frames.len() / 2)).find_map(|length| {
        let repeats =
            frames.iter().zip(&frames[length..]).take_while(|(a, b)| Arc::ptr_eq(a, b)).count() / length;
        (repeats > 1 && length * repeats >= MAX_CYCLE).then_some((length, repeats))
    })
}

/// A line for its function, after one for each call that is inlined there.
fn write_frame(
    f: &mut fmt::Formatter<'_>,
    number: usize,
    Frame { report, kernel, kind, .. }: &Frame,
) -> fmt::Result {
    let location = &report.location;
    let address =
        location.address.map_or(if *kernel { "kernel" } else { "" }.into(), |it| format!("{:#x}", it.0));
    let module = location.module.as_deref().map(|path| format!(" [{}]", short_path(path)));
    let module = module.unwrap_or_default() + if *kind == FrameKind::TailCall { " (tail call)" } else { "" };
    write!(f, "#{number:<2} {address:14} ")?;
    let (true, Some((outer, inlined))) =
        (report.frames.iter().any(|it| it.file.is_some()), report.frames.split_last())
    else {
        let place = match (&location.symbol, report.reason) {
            (Some(symbol), _) => format!("{symbol}+{:#x}", location.offset.unwrap_or(0)),
            (None, Some(Reason::MissingComponent))
                if matches!(location.module.as_deref(), None | Some("[jit]")) =>
            {
                "?? (in no file)".into()
            }
            (None, reason) => reason.map_or("??".into(), |reason| format!("?? ({reason})")),
        };
        return writeln!(f, "{}", printable(&(place + &module)));
    };
    let indent = format!("#{number:<2} {address:14} ").len();
    for frame in inlined {
        write!(f, "{frame} (inlined)")?;
        frame.source.iter().try_for_each(|excerpt| write!(f, "{excerpt}"))?;
        write!(f, "\n{:indent$}", "")?;
    }
    write!(f, "{outer}{}", printable(&module))?;
    if let [first, others @ ..] = &report.folded[..] {
        let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        write!(f, " (folded with {}{more})", printable(first))?;
    }
    outer.source.iter().try_for_each(|excerpt| write!(f, "{excerpt}"))?;
    f.write_str("\n")
}
