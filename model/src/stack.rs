//! The answers for a batch, which the reader looks up together.

use crate::address::LinkAddress;
use crate::answer::{Answer, Place};
use crate::calls::{self, Link};
use crate::frame_kind::{AddressKind, Addresses, KindReader};
use crate::miss::{Miss, Reason};
use crate::module::{MANY, Module};
use crate::names::{Indexed, Symbol};
use crate::tally::{BatchTally, Tallies};
use std::sync::Arc;
use symidx_reader::{Error, Frame, Twin};

/// The answers for a batch of addresses, in order. It keeps their indexes mapped.
#[derive(Clone, Debug, Default)]
pub struct Stack {
    /// Held once each, since threads would contend on a count for every address.
    modules: Vec<Arc<Module>>,
    entries: Vec<Entry>,
    unavailable: Option<Miss>,
    tally: Option<BatchTally>,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    address: u64,
    kind: AddressKind,
    module: Option<usize>,
    link_address: Result<LinkAddress, Reason>,
    /// Whether it is the caller of the entry before.
    is_caller: bool,
}

impl Stack {
    /// Places each address with `locate`, which gets it adjusted for its kind.
    pub fn of<'a>(addresses: &[u64], kinds: Addresses, locate: impl Fn(u64) -> Place<'a>) -> Self {
        let mut stack = Self { entries: Vec::with_capacity(addresses.len()), ..Self::default() };
        let mut reader = KindReader::new(kinds);
        for &address in addresses {
            let (kind, place) = match reader.read(address) {
                Ok(kind) => locate(kind.adjust(address)).as_frame(kind),
                Err(reason) => (AddressKind::Instruction, Place::nowhere(reason)),
            };
            stack.push(address, kind, place);
            reader.follow(place.callee());
        }
        if kinds == Addresses::Stack { stack.into_one_stack() } else { stack }
    }

    /// Adds an address. `place` is where `kind.adjust(address)` falls.
    #[inline]
    pub fn push(&mut self, address: u64, kind: AddressKind, place: Place<'_>) {
        let module = place.module.map(|module| {
            self.modules.iter().rposition(|known| Arc::ptr_eq(known, module)).unwrap_or_else(|| {
                self.modules.push(module.clone());
                self.modules.len() - 1
            })
        });
        self.entries.push(Entry { address, kind, module, link_address: place.address, is_caller: false });
    }

    /// The same addresses, known to be one stack: each return address is of the caller of the address before it.
    pub fn into_one_stack(mut self) -> Self {
        self.entries.iter_mut().for_each(|entry| entry.is_caller = entry.kind == AddressKind::Return);
        self
    }

    /// Whether any of its modules has the calls that [`tail_calls`](Self::tail_calls) needs.
    pub fn has_calls(&self) -> bool {
        self.modules.iter().any(|it| it.indexed().is_some_and(|it| it.outline_or_built().has_calls()))
    }

    /// The same stack, with the reason why its process or kernel as a whole has no names.
    pub fn with_unavailable(self, miss: Option<&Miss>) -> Self {
        Self { unavailable: miss.cloned(), ..self }
    }

    /// The same stack, whose answers are counted as they are read.
    pub fn counted_in(self, tallies: &Tallies) -> Self {
        Self { tally: Some(BatchTally::new(tallies)), ..self }
    }

    /// Whether any of its modules is still being made, or its kernel being read.
    pub fn is_pending(&self) -> bool {
        self.modules.iter().any(|module| module.is_pending())
            || self.entries.iter().any(|entry| entry.link_address == Err(Reason::Pending))
    }

    /// The kernel's stack, then the user stack that entered the kernel: leaf first, as one.
    pub fn merge_kernel_first(mut kernel: Self, user: Self) -> Self {
        let shift = kernel.modules.len();
        kernel.modules.extend(user.modules);
        kernel.entries.extend(
            user.entries
                .into_iter()
                .map(|entry| Entry { module: entry.module.map(|module| module + shift), ..entry }),
        );
        kernel.unavailable = kernel.unavailable.or(user.unavailable);
        kernel.tally = kernel.tally.or(user.tally);
        kernel
    }

    /// Why the process or the kernel as a whole cannot be symbolized, if it cannot.
    /// In a merged stack, the kernel's reason comes first.
    pub fn unavailable(&self) -> Option<&Miss> {
        self.unavailable.as_ref()
    }

    /// How many addresses there are.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Each address's answer. [`for_each`](Self::for_each) is faster.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Answer<'_>> {
        (0..self.len()).map(|position| {
            let request = self.request(position);
            let answer = request.place.answer(request.address, request.kind);
            let answer = answer.as_twin(self.twin(position, &answer));
            let claim = self.tally.as_ref().map(|tally| tally.claim(position + 1));
            claim
                .into_iter()
                .filter(|(first, _)| *first <= position)
                .for_each(|(_, mut count)| count.add(answer.reason));
            answer
        })
    }

    /// Calls `visit` with each address's answer and its frames, in order. The addresses are looked up together.
    ///
    /// The frames come innermost first. They are an error if the index is damaged.
    ///
    /// ```no_run
    /// # use symidx_model::{Spelling, Stack};
    /// # let (stack, spelling) = (Stack::default(), Spelling::Mangled);
    /// stack.for_each(|answer, frames| {
    ///     let Some(module) = answer.module else { return };
    ///     for name in frames.unwrap_or_default().iter().filter_map(|frame| frame.function) {
    ///         println!("{}", module.spell(name, spelling));
    ///     }
    /// });
    /// ```
    #[inline]
    pub fn for_each<'a>(&'a self, mut visit: impl FnMut(&Answer<'a>, Result<&[Frame<'a>], Error>)) {
        let mut claim = self.tally.as_ref().map(|tally| tally.claim(self.len()));
        answer_all(
            self.len(),
            |position| self.request(position),
            |position, answer, frames| {
                claim
                    .iter_mut()
                    .filter(|(first, _)| *first <= position)
                    .for_each(|(_, count)| count.add(answer.reason));
                match self.twin(position, answer) {
                    None => visit(answer, frames),
                    twin => {
                        let answer = answer.as_twin(twin);
                        visit(
                            &answer,
                            answer.frames().collect::<Result<Vec<_>, _>>().as_deref().map_err(|it| *it),
                        );
                    }
                }
            },
        );
    }

    /// The frames that tail calls have hidden between the address at `position` and the next one, innermost first.
    ///
    /// There are some only in a [stack](Addresses::Stack), in indexes that were built with calls, and where exactly one
    /// chain of tail calls can have been taken. An answer's address is in its jump, or is 0 if that is unknown.
    #[inline]
    pub fn tail_calls(&self, position: usize) -> Vec<Answer<'_>> {
        let link = self.link(position);
        // Code that is near a frame was moved as far as that frame was.
        let address_of = |module: &Arc<Module>, jump: LinkAddress| {
            let near = [position, position + 1].map(|it| self.request(it)).into_iter().find_map(|it| {
                let (own, link) = it.place.linked().filter(|(own, _)| std::ptr::eq(*own, &**module))?;
                let section = |link| own.section_offset(link).map(|it| it.0);
                (section(link) == section(jump)).then(|| it.kind.adjust(it.address).wrapping_sub(link.0))
            });
            near.map(|bias| jump.0.wrapping_add(bias))
        };
        link.placed_answers(&self.modules, address_of)
    }

    #[inline]
    fn link(&self, position: usize) -> Link<'_> {
        let linked = |position| self.request(position).place.linked();
        let is_caller = self.entries.get(position + 1).is_some_and(|next| next.is_caller);
        let Some((callee, caller)) = is_caller.then(|| linked(position).zip(linked(position + 1))).flatten()
        else {
            return Link::default();
        };
        calls::link(callee, caller, &self.modules)
    }

    #[inline(always)]
    fn twin(&self, position: usize, answer: &Answer<'_>) -> Option<Twin> {
        if answer.symbol.is_some_and(|symbol| symbol.is_folded) { self.link(position).twin } else { None }
    }

    /// Where each address falls. Nothing is looked up.
    pub fn requests(&self) -> impl Iterator<Item = Request<'_>> {
        (0..self.len()).map(|position| self.request(position))
    }

    #[inline]
    fn request(&self, position: usize) -> Request<'_> {
        let Entry { address, kind, module, link_address, .. } = self.entries[position];
        let place = Place { module: module.map(|module| &self.modules[module]), address: link_address };
        Request { place, address, kind }
    }
}

impl<'a> FromIterator<(u64, AddressKind, Place<'a>)> for Stack {
    /// Each place is where `kind.adjust(address)` falls, as for [`Place::answer`].
    fn from_iter<I: IntoIterator<Item = (u64, AddressKind, Place<'a>)>>(places: I) -> Self {
        let mut stack = Self::default();
        places.into_iter().for_each(|(address, kind, place)| stack.push(address, kind, place));
        stack
    }
}

/// Addresses that are looked up together. Their frames stay in the processor's first cache.
const GROUP: usize = 32;

/// What [`Place::answer`] takes.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// Where it falls.
    pub place: Place<'a>,
    /// The address as it was given.
    pub address: u64,
    /// What it points at.
    pub kind: AddressKind,
}

impl<'a> Request<'a> {
    #[inline]
    fn indexed(&self) -> Option<&'a Indexed> {
        self.place.linked()?.0.indexed()
    }
}

/// Calls `visit` with each answer and its frames, in order. `ask` gives what is at each of `count` positions.
#[inline]
pub fn answer_all<'a>(
    count: usize,
    ask: impl Fn(usize) -> Request<'a>,
    mut visit: impl FnMut(usize, &Answer<'a>, Result<&[Frame<'a>], Error>),
) {
    let mut group = Group::new(count);
    let mut first = 0;
    while first < count {
        let size = group.read((first..count).map(&ask));
        for slot in 0..size {
            let request = ask(first + slot);
            let frames = group.frames(slot);
            let has_frames = |_: &Answer<'_>| frames.map_or(true, |frames| !frames.is_empty());
            let answer =
                request.place.answer_with(request.address, request.kind, group.symbols[slot], has_frames);
            visit(first + slot, &answer, frames);
        }
        first += size;
    }
}

/// What is at some addresses that follow each other in one module.
struct Group<'a> {
    symbols: [Option<Symbol<'a>>; GROUP],
    frames: Vec<Frame<'a>>,
    /// Where each address's frames start, and then where the last one's end.
    starts: [u32; GROUP + 1],
    errors: [Option<Error>; GROUP],
    is_many: bool,
}

impl<'a> Group<'a> {
    fn new(count: usize) -> Self {
        let frames = Vec::with_capacity(8 * count.min(GROUP));
        Self {
            symbols: [None; GROUP],
            frames,
            starts: [0; GROUP + 1],
            errors: [None; GROUP],
            is_many: count >= MANY,
        }
    }

    #[inline]
    fn frames(&self, slot: usize) -> Result<&[Frame<'a>], Error> {
        let frames = &self.frames[self.starts[slot] as usize..self.starts[slot + 1] as usize];
        self.errors[slot].map_or(Ok(frames), Err)
    }

    /// Reads as many requests as make a group, and returns their number.
    #[inline]
    fn read(&mut self, mut request: impl Iterator<Item = Request<'a>>) -> usize {
        let Some(first) = request.next() else { return 0 };
        let Some(indexed) = first.indexed().filter(|it| self.is_many || !it.is_in_part()) else {
            self.read_one(first);
            return 1;
        };
        let is_alike = |next: &Request<'a>| next.indexed().is_some_and(|next| std::ptr::eq(next, indexed));
        let mut links = [0; GROUP];
        let mut size = 0;
        for (link, request) in links.iter_mut().zip([first].into_iter().chain(request.take_while(is_alike))) {
            *link = request.place.address.map_or(0, |link| link.0);
            size += 1;
        }
        self.read_index(indexed, &links[..size]);
        size
    }

    fn read_one(&mut self, request: Request<'a>) {
        let answer = request.place.answer(request.address, request.kind);
        self.frames.clear();
        self.frames.extend(answer.frames().flatten());
        self.symbols[0] = answer.symbol;
        self.starts[1] = self.frames.len() as u32;
        self.errors[0] = None;
    }

    fn read_index(&mut self, indexed: &'a Indexed, links: &[u64]) {
        let object = indexed.object();
        let Self { symbols, frames, starts, errors, .. } = self;
        frames.clear();
        starts[..=links.len()].fill(0);
        errors[..links.len()].fill(None);
        let prefetcher = indexed.name_cache().prefetcher();
        let prefetch = |name| prefetcher.iter().for_each(|it| it.load_slot(name));
        // Damage that hides a symbol shows among the frames.
        object.symbols_batch(links, |slot, symbol| {
            symbols[slot] = symbol.ok().flatten().map(Symbol::from).inspect(|symbol| prefetch(symbol.name));
        });
        object.frames_batch(links, |slot, frame| match frame {
            Ok(frame) => {
                frame.function.into_iter().for_each(&prefetch);
                frames.push(frame);
                starts[slot + 1] = frames.len() as u32;
            }
            Err(error) => errors[slot] = Some(error),
        });
        for slot in 0..links.len() {
            starts[slot + 1] = starts[slot + 1].max(starts[slot]);
        }
        if let Some(prefetcher) = prefetcher {
            symbols[..links.len()].iter().flatten().for_each(|symbol| prefetcher.load_spelling(symbol.name));
            frames.iter().filter_map(|frame| frame.function).for_each(|name| prefetcher.load_spelling(name));
        }
    }
}
