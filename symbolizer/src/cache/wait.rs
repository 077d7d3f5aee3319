//! What a call waits for, and the module that it waits on.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use symidx_base::sync::lock;
use symidx_model::Module;

/// It goes by the system's clock, which is the one that threads sleep by.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Limit {
    Timeout(Duration),
    Deadline(Instant),
}

impl Limit {
    /// When a wait that begins now must end. `None` if that is beyond any clock.
    pub fn end(self) -> Option<Instant> {
        match self {
            Self::Timeout(timeout) => Instant::now().checked_add(timeout),
            Self::Deadline(deadline) => Some(deadline),
        }
    }
}

pub fn wait_while<'a, T>(
    changed: &Condvar,
    guard: MutexGuard<'a, T>,
    end: Option<Instant>,
    condition: impl FnMut(&mut T) -> bool,
) -> MutexGuard<'a, T> {
    let Some(end) = end else {
        return changed.wait_while(guard, condition).unwrap_or_else(PoisonError::into_inner);
    };
    let time_left = end.saturating_duration_since(Instant::now());
    changed.wait_timeout_while(guard, time_left, condition).unwrap_or_else(PoisonError::into_inner).0
}

/// What a call waits for, of a module that is not open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Patience {
    Names,
    /// Also the lines that take no large build and no download. There is no time limit.
    Quick,
    Whole,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Wait {
    pub patience: Patience,
    pub limit: Option<Limit>,
}

impl Wait {
    /// Then the caller may as well do the work itself.
    pub fn is_endless(self) -> bool {
        self.patience == Patience::Whole && self.limit.is_none()
    }

    /// The same, for what is of no use unless it is whole.
    pub fn patient(self) -> Self {
        if self.patience == Patience::Quick { Self { patience: Patience::Whole, ..self } } else { self }
    }
}

/// One module that is being made, which any number of callers may wait for.
#[derive(Debug)]
pub struct PendingModule {
    /// What was at hand when it began: what the store had, what was found last time, or a miss.
    pub placeholder: Arc<Module>,
    /// Whether that is all that anyone with a limit need wait for.
    is_placeholder_enough: bool,
    progress: Mutex<Progress>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct Progress {
    /// Set once the file's symbols have been sought. `None` within, if that gave nothing.
    names: Option<Option<Arc<Module>>>,
    /// The same, but that it reads lines as they are asked for.
    in_part: Option<Arc<Module>>,
    /// Set once it has ended. `None` within, if it was given up.
    outcome: Option<Option<Arc<Module>>>,
}

impl PendingModule {
    pub fn new(placeholder: Arc<Module>, is_placeholder_enough: bool) -> Self {
        Self { placeholder, is_placeholder_enough, progress: Mutex::default(), changed: Condvar::new() }
    }

    pub fn give_names(&self, names: Option<Arc<Module>>, in_part: Option<Arc<Module>>) {
        *lock(&self.progress) = Progress { names: Some(names), in_part, outcome: None };
        self.changed.notify_all();
    }

    pub fn end(&self, outcome: Option<Arc<Module>>) {
        lock(&self.progress).outcome = Some(outcome);
        self.changed.notify_all();
    }

    /// The best that there is once `wait` is satisfied or at its end.
    pub fn wait(&self, wait: Wait) -> Arc<Module> {
        let is_unsatisfied = |progress: &mut Progress| {
            let is_satisfied = wait.patience != Patience::Whole
                && (progress.names.is_some() || self.placeholder.indexed().is_some());
            !is_satisfied && progress.outcome.is_none() && (wait.is_endless() || !self.is_placeholder_enough)
        };
        let progress =
            wait_while(&self.changed, lock(&self.progress), wait.limit.and_then(Limit::end), is_unsatisfied);
        let in_part = (wait.patience == Patience::Quick).then_some(&progress.in_part);
        let best = [progress.outcome.as_ref(), in_part, progress.names.as_ref()]
            .into_iter()
            .flatten()
            .flatten()
            .next();
        best.unwrap_or(&self.placeholder).clone()
    }
}
