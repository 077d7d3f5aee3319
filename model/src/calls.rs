//! What a caller's call says about the frame that it led to: which twin that is, and which frames tail calls have hidden.

use crate::address::LinkAddress;
use crate::answer::Answer;
use crate::module::Module;
use crate::names::Indexed;
use smallvec::SmallVec;
use std::sync::Arc;
use symidx_reader::{Binding, Callee, Calls, Text, Twin};

/// A search that meets more tail calls than this gives up.
const MAX_STEPS: usize = 512;

/// A frame, as far as its module knows.
pub type Linked<'a> = (&'a Module, LinkAddress);

/// What lies between two frames.
#[derive(Clone, Debug, Default)]
pub struct Link<'a> {
    /// Which of several folded functions the inner frame is in.
    pub twin: Option<Twin>,
    /// The frames that tail calls have hidden, innermost first. Each is at its jump.
    pub tail_calls: Vec<(Linked<'a>, Option<Twin>)>,
    /// Whether the search ended at a function that none of the modules defines.
    pub lacks_module: bool,
}

impl<'a> Link<'a> {
    /// The answer for each hidden frame, at the address 0.
    pub fn answers(&self) -> Vec<Answer<'a>> {
        self.placed_answers([], |_, _| None)
    }

    /// The same, at the run-time address that `address_of` gives a place in one of `modules`.
    pub fn placed_answers<'m>(
        &self,
        modules: impl IntoIterator<Item = &'m Arc<Module>> + Clone,
        address_of: impl Fn(&Arc<Module>, LinkAddress) -> Option<u64>,
    ) -> Vec<Answer<'a>> {
        let answer = |&((module, jump), twin): &(Linked<'a>, _)| {
            let shared = modules.clone().into_iter().find(|it| std::ptr::eq(&***it, module));
            let address = shared.and_then(|module| address_of(module, jump));
            Answer::of_jump((module, jump), address.unwrap_or(0)).as_twin(twin)
        };
        self.tail_calls.iter().map(answer).collect()
    }
}

#[derive(Clone, Copy)]
struct Function<'a> {
    module: &'a Module,
    entry: u64,
    twin: Option<Twin>,
}

impl Function<'_> {
    fn is(&self, other: &Self) -> bool {
        self.entry == other.entry && std::ptr::eq(self.module, other.module)
    }
}

/// A file that is read in part has none.
#[inline]
pub fn calls_of(module: &Module) -> Option<Calls<'_>> {
    module.indexed()?.outline_or_built().calls()
}

/// Whether the call at `caller` may say anything of the frame that it led to.
#[inline]
pub fn is_telling((module, address): Linked<'_>) -> bool {
    calls_of(module).is_some_and(|calls| calls.callee_at(address.0).is_some())
}

/// What the call at `caller` says of `callee`. `modules` are those that may define what the two import.
/// They are read only if there is such a call.
#[inline]
pub fn link<'a>(
    callee: Linked<'a>,
    caller: Linked<'a>,
    modules: impl IntoIterator<Item = &'a Arc<Module>>,
) -> Link<'a> {
    if let Some(indexed) = callee.0.indexed().filter(|it| it.is_in_part()) {
        finish_if_folded(indexed, callee.1);
    }
    let called = calls_of(caller.0).and_then(|calls| calls.callee_at(caller.1.0));
    let follow = |called| {
        // A file that was closed and opened again is another module, and would seem to be a rival of itself.
        let is_other = |it: &&Module| !is_same_build(it, callee.0) && !is_same_build(it, caller.0);
        let others = modules.into_iter().map(|it| &**it).filter(is_other);
        follow(called, callee, caller.0, &SmallVec::<[_; 8]>::from_iter(others.chain([caller.0])))
    };
    called.and_then(follow).unwrap_or_default()
}

fn is_same_build(one: &Module, other: &Module) -> bool {
    one.build_id() == other.build_id() && (one.build_id().is_some() || one.name() == other.name())
}

/// Only the whole index has the calls to a folded function.
#[cold]
fn finish_if_folded(indexed: &Indexed, address: LinkAddress) {
    if indexed
        .outline()
        .symbol(address.0)
        .is_ok_and(|it| it.is_some_and(|it| indexed.outline().symbols_at(it.start).nth(1).is_some()))
        && indexed.may_have_twins_at(address.0)
    {
        indexed.finish();
    }
}

fn follow<'a>(
    called: Callee<'a>,
    (module, address): Linked<'a>,
    from: &'a Module,
    modules: &[&'a Module],
) -> Option<Link<'a>> {
    let start = module.symbol(address).ok()??.start.0;
    if let Callee::Own(entry, twin) = called
        && entry == start
        && std::ptr::eq(from, module)
    {
        return Some(Link { twin, ..Link::default() });
    }
    let entry = calls_of(module).and_then(|calls| calls.entry_of_part(start)).unwrap_or(start);
    let mut search = Search {
        goal: Function { module, entry, twin: None },
        modules,
        path: SmallVec::new(),
        found: None,
        steps: 0,
        lacks_module: false,
        repeated: Vec::new(),
        way: SmallVec::new(),
    };
    if search.resolve(called, from).and_then(|first| search.visit(first)).is_none() {
        return Some(Link { lacks_module: search.lacks_module, ..Link::default() });
    }
    // Each turn of a cycle would make another chain.
    let mut link =
        search.found.filter(|_| !search.repeated.iter().any(|it| search.way.iter().any(|own| own.is(it))))?;
    link.twin = link.twin.filter(|_| entry == start);
    Some(link)
}

struct Search<'a, 'm> {
    goal: Function<'a>,
    modules: &'m [&'a Module],
    /// The functions so far, each with its jump.
    path: SmallVec<[(Function<'a>, u64); 8]>,
    found: Option<Link<'a>>,
    steps: usize,
    lacks_module: bool,
    /// Those that a chain has come back to.
    repeated: Vec<Function<'a>>,
    /// Those on the way that was found.
    way: SmallVec<[Function<'a>; 8]>,
}

impl<'a> Search<'a, '_> {
    fn resolve(&mut self, callee: Callee<'a>, from: &'a Module) -> Option<Function<'a>> {
        match callee {
            Callee::Own(entry, twin) => Some(Function { module: from, entry, twin }),
            Callee::Import(name) => {
                let bytes = SmallVec::<[u8; 128]>::from_iter(name.bytes());
                let others = self.modules.iter().copied().filter(|it| !std::ptr::eq(*it, self.goal.module));
                let definers =
                    [self.goal.module].into_iter().chain(others).filter(|it| !std::ptr::eq(*it, from));
                let mut found = definers.flat_map(|module| exported(module, name, &bytes));
                let first = found.next();
                let only = first.filter(|first| found.all(|other| other.is(first)));
                self.lacks_module = first.is_none();
                only
            }
            _ => None,
        }
    }

    /// `None` if the chain is unknown: there are two, or a jump may lead anywhere.
    fn visit(&mut self, function: Function<'a>) -> Option<()> {
        if function.is(&self.goal) {
            self.way = self.path.iter().map(|it| it.0).collect();
            let frames = self.path.iter().rev().map(|(it, jump)| ((it.module, LinkAddress(*jump)), it.twin));
            return self
                .found
                .replace(Link { twin: function.twin, tail_calls: frames.collect(), lacks_module: false })
                .is_none()
                .then_some(());
        }
        for tail_call in calls_of(function.module)?.tail_calls(function.entry)? {
            let (jump, callee) = tail_call?;
            let next = self.resolve(callee, function.module)?;
            self.steps = Some(self.steps + 1).filter(|&steps| steps <= MAX_STEPS)?;
            self.path.push((function, jump));
            match self.path.iter().any(|(it, _)| it.is(&next)) {
                true => self.repeated.push(next),
                false => self.visit(next)?,
            }
            self.path.pop();
        }
        Some(())
    }
}

/// The functions that `module` gives others under this name.
fn exported<'a>(module: &'a Module, name: Text<'_>, bytes: &[u8]) -> SmallVec<[Function<'a>; 1]> {
    let symbols = module.indexed().into_iter().flat_map(|it| it.outline().symbols_named(bytes)).flatten();
    let function = |entry| Function {
        module,
        entry,
        twin: calls_of(module).and_then(|calls| calls.twin_named(entry, name)),
    };
    symbols.filter(|it| it.is_code && it.binding != Binding::Local).map(|it| function(it.start)).collect()
}
