//! Chooses the one event that a profile shows. Faults and nanoseconds cannot be added up.

use super::error::Error;
use super::frame::Weight;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

const MAX_LISTED: usize = 20;

/// The events of a recording, in its own order.
#[derive(Default)]
pub struct Events(IndexMap<String, Seen, RandomState>);

#[derive(Default)]
struct Seen {
    has_samples: bool,
    /// What its periods count, if the recording says.
    unit: Option<Box<str>>,
    /// The least and the greatest period of the samples that passed the filter.
    periods: Option<(u64, u64)>,
}

/// What a profile shows.
pub struct Shown {
    /// By the event's number.
    pub is_shown: Vec<bool>,
    /// What they all count.
    pub name: String,
    pub unit: Option<Box<str>>,
    /// The period of all samples, if they have one.
    pub period: Option<u64>,
    /// It names the other events that have samples.
    pub remark: Option<String>,
}

/// What an event counts: `cycles` for `cycles:u`, and for `cpu_core/cycles/P` on a processor with two kinds of core.
pub fn quantity(name: &str) -> &str {
    let is_modifiers = |text: &str| text.bytes().all(|letter| b"ukhIGHpPSDWebR".contains(&letter));
    match name.split('/').collect::<Vec<_>>()[..] {
        [unit, terms, _] if unit.starts_with("cpu_") || unit.starts_with("armv") => {
            terms.split(',').next().filter(|it| !it.contains('=')).unwrap_or(name)
        }
        // Terms, as in `page-faults/period=9/`, say how it is sampled.
        [event, terms, _]
            if event.contains([':', '-']) || terms.contains("period=") && !terms.contains("event=") =>
        {
            event
        }
        _ => name.rsplit_once(':').filter(|(_, end)| is_modifiers(end)).map_or(name, |(start, _)| start),
    }
}

/// Whether nothing is counted by both: they are of two kinds of core, or of the kernel and of the process.
fn are_disjoint(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(|name| {
        let (start, end) =
            name.rsplit_once(['/', ':']).filter(|_| quantity(name) != name).unwrap_or_default();
        let unit = start.split_once('/').map(|(unit, _)| unit).filter(|unit| *unit != quantity(name));
        (unit, String::from_iter(end.matches(['u', 'k', 'h'])))
    });
    a.0.zip(b.0).is_some_and(|(a, b)| a != b)
        || !a.1.is_empty() && !b.1.is_empty() && !a.1.contains(|level| b.1.contains(level))
}

/// Whether a user who wrote `wanted` may mean the event `name`.
pub fn is_meant(name: &str, wanted: &str) -> bool {
    name.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with([':', '/']))
        || quantity(name) == wanted
}

fn listed<'a>(names: impl Iterator<Item = &'a String>) -> String {
    Vec::from_iter(names.take(MAX_LISTED).map(String::as_str)).join(", ")
}

impl Events {
    /// Gives the order in which they were asked for.
    pub fn declare(&mut self, names: &[&str]) {
        names.iter().for_each(|&name| _ = self.0.entry(name.into()).or_default());
    }

    pub fn set_unit(&mut self, name: &str, unit: &str) {
        self.0.entry(name.into()).or_default().unit = Some(unit.into());
    }

    /// Says that every sample that was taken has this period.
    pub fn set_period(&mut self, name: &str, period: u64) {
        if let Some(periods) = self.0.get_mut(name).and_then(|seen| seen.periods.as_mut()) {
            *periods = (period, period);
        }
    }

    pub fn name(&self, number: u32) -> &str {
        self.0.get_index(number as usize).map_or("", |(name, _)| name)
    }

    /// The number of an event that has a sample.
    pub fn number(&mut self, name: &str) -> u32 {
        let number =
            self.0.get_index_of(name).unwrap_or_else(|| self.0.insert_full(name.into(), Seen::default()).0);
        self.0[number].has_samples = true;
        number as u32
    }

    /// Notes a sample that has passed the filter.
    pub fn take(&mut self, number: u32, weight: Weight) {
        let period = weight.period / weight.samples.max(1);
        let (least, greatest) = self.0[number as usize].periods.get_or_insert((period, period));
        *least = period.min(*least);
        *greatest = period.max(*greatest);
    }

    /// Those that have samples. `None` if there are none.
    pub fn sampled(&self) -> Option<String> {
        let mut names = self.0.iter().filter(|(_, seen)| seen.has_samples).map(|(name, _)| name).peekable();
        names.peek().is_some().then(|| listed(names))
    }

    /// The first that was taken, and those that count the same elsewhere. All that the user `named` must be among them.
    pub fn choose(&self, named: &[String]) -> Result<Shown, Error> {
        let mut taken = Vec::from_iter(self.0.iter().filter(|(_, seen)| seen.periods.is_some()));
        taken.sort_by_key(|(name, _)| !named.contains(name));
        let name = taken.first().map_or("", |(name, _)| quantity(name));
        let mut chosen: Vec<(&String, &Seen)> = Vec::new();
        let mut others = Vec::new();
        for (other, seen) in taken {
            let is_alike = quantity(other) == name;
            // Only the user knows what bpftrace's maps count.
            if is_alike && chosen.len() < MAX_LISTED && chosen.iter().all(|(it, _)| are_disjoint(it, other))
                || !named.is_empty() && other.starts_with('@')
            {
                chosen.push((other, seen));
            } else if named.contains(other) || !named.is_empty() && !is_alike {
                let first = chosen[0].0;
                return Err(Error::Unlike(format!(
                    "{first} cannot be added to {other}; give --event one of them"
                )));
            } else if !named.contains(chosen[0].0) {
                others.push(other);
            }
        }
        let range =
            chosen.iter().filter_map(|(_, seen)| seen.periods).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let has_namesake = others.iter().any(|other| quantity(other) == name);
        Ok(Shown {
            is_shown: self.0.keys().map(|name| chosen.iter().any(|(it, _)| *it == name)).collect(),
            name: name.into(),
            unit: chosen.first().and_then(|(_, seen)| seen.unit.clone()),
            period: range.filter(|(least, greatest)| least == greatest).map(|(period, _)| period),
            remark: (!others.is_empty()).then(|| {
                let shown = if has_namesake { listed(chosen.iter().map(|it| it.0)) } else { name.into() };
                format!("this shows {shown}; --event picks another: {}", listed(others.into_iter()))
            }),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::quantity;

    #[test]
    fn modifiers_and_kinds_of_core_do_not_change_what_is_counted() {
        for (name, expected) in [
            ("cycles:ppp", "cycles"),
            ("cpu_atom/cycles/Pu", "cycles"),
            ("cpu-clock/period=9/", "cpu-clock"),
            ("sched:sched_switch", "sched:sched_switch"),
            ("cpu_core/event=0x3c/", "cpu_core/event=0x3c/"),
        ] {
            assert_eq!(quantity(name), expected);
        }
    }
}
