//! The line with which `perf script` starts a sample.
//!
//! It is `COMMAND PID/TID [CPU] MODE DATE TIME: PERIOD EVENT: FIELDS PLACE`, of which `-F` may leave any part out.

use super::frame::Printed;
use crate::profile::recording::Heading;
use symidx_base::text::parse_hex;
use symidx_kernel::Layout;
use symidx_perf_data::{SWITCH_EVENT, Switch};

/// How many columns perf gives each, with the space before it.
pub const ADDRESS_WIDTH: usize = 17;
const PERIOD_WIDTH: usize = 11;
const MIN_ID_WIDTH: usize = 6;

pub fn time_of(word: &str) -> Option<u64> {
    Layout::parse_time(word.strip_suffix(':').filter(|seconds| seconds.contains('.'))?)
}

fn last_word(text: &str) -> (&str, &str) {
    text.trim_end().rsplit_once(' ').unwrap_or(("", text.trim_end()))
}

fn first_word(text: &str) -> (&str, &str) {
    text.trim_start().split_once(' ').unwrap_or((text.trim_start(), ""))
}

/// Where the column of the sample's address starts, and where it ends. That of the data's address comes before it.
pub fn address_column(line: &str) -> Option<(usize, usize)> {
    let mut rest = line.trim_end();
    while !rest.is_empty() {
        let (before, word) = last_word(rest);
        let start = before.trim_end().len();
        if rest.len() - start >= ADDRESS_WIDTH
            && word.len() > 4
            && word.bytes().all(|byte| byte.is_ascii_hexdigit())
        {
            return Some((start, rest.len()));
        }
        rest = &rest[..start];
    }
    None
}

pub struct Parsed<'a> {
    pub heading: Heading<'a>,
    pub period: Option<u64>,
    /// Where the sample was taken, if no call chain is to follow.
    pub place: Option<Printed<'a>>,
}

/// If the text `lacks_ids`, only a number in a column of its own is taken for one.
pub fn parse(line: &str, lacks_ids: bool) -> Parsed<'_> {
    let (line, place) = line.split_at(address_column(line).map_or(line.len(), |(start, _)| start));
    let start_of = |word: &str| word.as_ptr().addr() - line.as_ptr().addr();
    // A thread's name may have a colon too. Only a tracepoint's fields or an address follow an event.
    let is_event = |word: &&str| {
        let next = first_word(&line[start_of(word) + word.len()..]).0;
        word.strip_suffix(':').is_some_and(|name| {
            name.contains(':') || next.is_empty() || next.len() > 3 && parse_hex(next).is_some()
        })
    };
    let mut words = line.split(' ');
    let mark = words.clone().find(|word| time_of(word).is_some()).or_else(|| words.find(is_event));
    let (mut before, mut after) = line.split_at(mark.map_or(line.len(), start_of));
    let mut heading = Heading { time: mark.and_then(time_of), ..Heading::default() };
    let mut period = None;
    if heading.time.is_some() {
        after = first_word(after).1;
        let (word, rest) = first_word(after);
        period = word.parse().ok().filter(|_| rest.trim().is_empty() || first_word(rest).0.ends_with(':'));
        after = if period.is_some() { rest } else { after };
    } else if let (rest, word) = last_word(before)
        && (before.trim_end().len() - rest.trim_end().len() >= PERIOD_WIDTH || rest.is_empty())
        && let Ok(number) = word.parse()
    {
        // Only its width tells a period from a thread's ID.
        period = Some(number).filter(|_| before.trim_end().len() >= PERIOD_WIDTH - 1);
        before = if period.is_some() { rest } else { before };
    }
    if let Some(event) = first_word(after).0.strip_suffix(':') {
        heading.event = event;
        after = first_word(after).1;
    }
    (heading.command, heading.ids) = parse_thread(before, lacks_ids);
    if heading.event.starts_with("sched:sched_stat_") {
        // perf prints no period for a tracepoint, and these have theirs in a field.
        period = period.or_else(|| after.split_once(" [ns]")?.0.rsplit_once('=')?.1.parse().ok());
    }
    heading.switch = heading.event.starts_with(SWITCH_EVENT).then(|| parse_switch(after)).flatten();
    // A web page squeezes the columns.
    let squeezed = || Printed::after_address(after).filter(|it| it.file.is_some());
    Parsed { heading, period, place: Printed::after_address(place).or_else(squeezed) }
}

/// `COMMAND PID/TID [CPU] MODE DATE`. With one ID, perf does not say which it is.
fn parse_thread(mut text: &str, lacks_ids: bool) -> (&str, [Option<u32>; 2]) {
    let is_made_of = |word: &str, others: &str| {
        word.contains(char::is_numeric) && word.chars().all(|c| c.is_ascii_digit() || others.contains(c))
    };
    let (rest, clock) = last_word(text);
    let (rest, day) = last_word(rest);
    if clock.contains(':') && is_made_of(clock, ":.") && day.len() == 10 && is_made_of(day, "-") {
        text = rest;
    }
    let (rest, mode) = last_word(text);
    if mode.chars().all(|c| "KUHGgMESp".contains(c)) && is_made_of(last_word(rest).1, "[]/-") {
        text = rest;
    }
    let (rest, cpu) = last_word(text);
    if cpu.starts_with('[') && is_made_of(cpu, "[]-") {
        text = rest;
    }
    let (command, ids) = last_word(text);
    let (pid, tid) = ids.split_once('/').unwrap_or((ids, ids));
    match (pid.parse::<i32>(), tid.parse::<i32>()) {
        (Ok(pid), Ok(tid))
            if !lacks_ids || text.trim_end().len() - command.trim_end().len() >= MIN_ID_WIDTH =>
        {
            (command.trim(), [Some(pid as u32), Some(tid as u32)])
        }
        _ => (text.trim(), [None; 2]),
    }
}

/// As the kernel words it, or as libtraceevent's plugin does: `app:7 [120] S ==> swapper/1:0 [120]`.
fn parse_switch(fields: &str) -> Option<Switch> {
    let (left, taken) = fields.split_once(" ==> ")?;
    let id = |side: &str, key: &str| match side.rsplit_once(key) {
        Some((_, rest)) => first_word(rest).0.parse().ok(),
        None => side.rsplit_once(" [")?.0.rsplit_once(':')?.1.parse().ok(),
    };
    let state = last_word(left).1.trim_start_matches("prev_state=");
    Some(Switch {
        previous: id(left, " prev_pid=")?,
        has_ended: state.starts_with(['X', 'Z']),
        next: id(taken, " next_pid=")?,
    })
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn a_heading_may_lack_any_field() {
        for (line, expected) in [
            (
                "Web Content 2 12/13 [001]  5.000002:   250 cycles:u: ",
                ("Web Content 2", Some(13), Some(5_000_002_000), "cycles:u", Some(250), None),
            ),
            (
                "   dd  7  1.5: sched:sched_wakeup: a=1",
                ("dd", Some(7), Some(1_500_000_000), "sched:sched_wakeup", None, None),
            ),
            (
                "kworker/0:1 7 1.5:  1234 f (/a)",
                ("kworker/0:1", Some(7), Some(1_500_000_000), "", None, Some("f")),
            ),
            (
                "a 7 [001] U     2027-01-02 09:44:00.123456 1.5: ",
                ("a", Some(7), Some(1_500_000_000), "", None, None),
            ),
            ("a 7 cpu-clock:", ("a", Some(7), None, "cpu-clock", None, None)),
            ("a     7     250000 cpu-clock: ", ("a", Some(7), None, "cpu-clock", Some(250_000), None)),
            ("     250000 ", ("", None, None, "", Some(250_000), None)),
            ("              dd      5566b692c159 leaf", ("dd", None, None, "", None, Some("leaf"))),
            (
                "a 7 faults:     7f0000001000 data (//anon)            401130 f (/a)",
                ("a", Some(7), None, "faults", None, Some("f")),
            ),
            ("tmux: server  1298 ", ("tmux: server", Some(1298), None, "", None, None)),
            (
                "a 7 sched:sched_stat_runtime: pid=7 runtime=61 [ns] vruntime=9 [ns]",
                ("a", Some(7), None, "sched:sched_stat_runtime", Some(61), None),
            ),
            ("a b ", ("a b", None, None, "", None, None)),
        ] {
            let super::Parsed { heading, period, place, .. } = parse(line, false);
            let name = place.and_then(|place| place.name);
            assert_eq!(
                (heading.command, heading.ids[1], heading.time, heading.event, period, name),
                expected,
                "{line}"
            );
        }
    }
}
