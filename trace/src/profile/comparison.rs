//! Sets a profile's stacks beside those of an earlier one.

use super::error::Error;
use super::frame::Weight;
use super::model::{Measure, Profile, Stack};
use super::view::{Style, View, Weights};
use foldhash::{HashMap, HashSet};

/// Where a profile's stacks have the command's name.
#[derive(Clone, Copy, PartialEq)]
enum Commands {
    Apart,
    /// Folded stacks do not tell it from a function.
    Outermost,
    Nowhere,
}

impl Profile {
    /// Its stacks beside those of `base`. They are matched by their names, so the two may be of different builds.
    ///
    /// It fails if they count different things, or if `style` asks for lines that only one has.
    pub fn compared_with(&self, base: &Self, style: Style) -> Result<View, Error> {
        let measure = self.measure.shared_with(&base.measure)?;
        if style.lines && self.has_lines() != base.has_lines() {
            let why = "only one of the two recordings has lines, so compare them without --lines";
            return Err(Error::Unlike(why.into()));
        }
        let places = [self.commands_beside(base), base.commands_beside(self)];
        let [new, old] = [self.commands(places[0]), base.commands(places[1])];
        // Folded stacks have a colon for a semicolon.
        let respelled = HashMap::from_iter(new.keys().map(|&name| (name.replace(';', ":"), name)));
        let mut renamed = HashMap::from_iter(
            old.keys().filter_map(|&name| Some((name, *respelled.get(&name.replace(';', ":"))?))),
        );
        // Two builds of a program often have two names.
        let [new_main, old_main] = [&new, &old].map(|all| {
            all.iter().max_by_key(|(name, weight)| (weight.samples, **name)).map_or("", |(name, _)| name)
        });
        if !renamed.contains_key(old_main) && !renamed.values().any(|name| *name == new_main) {
            renamed.insert(old_main, new_main);
        }
        let has_commands = !places.contains(&Commands::Nowhere);
        let mut view = View::new(self, measure.clone(), style);
        view.is_comparison = true;
        for (profile, place, is_base) in [(self, places[0], false), (base, places[1], true)] {
            let stacks = profile.stacks.iter().map(|stack| {
                let (command, locations) = profile.split(stack, place);
                let command = renamed.get(command).copied().filter(|_| is_base).unwrap_or(command);
                let weight = measure.weigh(stack.weight);
                let (now, base) = if is_base { (0, weight) } else { (weight, 0) };
                (if has_commands { command } else { "" }, locations, Weights { now, base })
            });
            view.add(profile, stacks);
        }
        Ok(view)
    }

    fn has_lines(&self) -> bool {
        self.locations.iter().flat_map(|location| &location.calls).any(|call| call.line != 0)
    }

    fn has_commands(&self) -> bool {
        self.stacks.iter().any(|stack| stack.command != 0)
    }

    /// Outermost frames are commands if most are those of `other`, or are none of its functions.
    fn commands_beside(&self, other: &Self) -> Commands {
        if self.has_commands() {
            return Commands::Apart;
        } else if !other.has_commands() {
            return Commands::Nowhere;
        }
        let commands = other.commands(Commands::Apart);
        let calls = other.locations.iter().flat_map(|location| &location.calls);
        let functions = HashSet::from_iter(calls.map(|call| other.text(call.short_name)));
        let roots = self.commands(Commands::Outermost);
        let fitting =
            roots.iter().filter(|(name, _)| commands.contains_key(*name) || !functions.contains(*name));
        let samples = fitting.fold(0u64, |sum, (_, weight)| sum.saturating_add(weight.samples));
        if samples > self.samples() / 2 { Commands::Outermost } else { Commands::Nowhere }
    }

    fn commands(&self, place: Commands) -> HashMap<&str, Weight> {
        let mut weights = HashMap::<&str, Weight>::default();
        self.stacks
            .iter()
            .for_each(|stack| weights.entry(self.split(stack, place).0).or_default().add(stack.weight));
        weights
    }

    /// A stack's command and its locations.
    fn split<'a>(&'a self, stack: &'a Stack, place: Commands) -> (&'a str, &'a [u32]) {
        match self.locations_of(stack).split_last().filter(|_| place == Commands::Outermost) {
            Some((&root, rest)) => (
                self.text(self.locations[root as usize].calls.last().map_or(0, |call| call.mangled_name)),
                rest,
            ),
            None => (self.text(stack.command), self.locations_of(stack)),
        }
    }
}

impl Measure {
    fn shared_with(&self, base: &Self) -> Result<Self, Error> {
        let is_alike = self.event == base.event
            || self.is_time() && base.is_time() && self.is_waiting() == base.is_waiting();
        let is_unnamed = self.event.is_empty() || base.event.is_empty();
        if !is_alike && !is_unnamed || is_alike && self.period_unit != base.period_unit {
            let why = format!("it has {}, which cannot be compared with {}", base.event, self.event);
            return Err(Error::Unlike(why));
        }
        // At two rates, samples are not alike. Folded stacks do not say what their weights are.
        let is_period =
            self.is_period || !is_unnamed && !self.is_weighing_given && self.period != base.period;
        Ok(Self { is_period, ..self.clone() })
    }
}
