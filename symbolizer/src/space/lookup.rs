//! From a query to its answer.

use super::found::Found;
use super::map::AddressMap;
use super::names::{Directory, Names};
use super::query::{Origin, ParsedQuery, Query, SymbolOffset, Wanted};
use smallvec::SmallVec;
use std::cell::LazyCell;
use std::sync::{Arc, OnceLock};
use symidx_kernel::Kernel;
use symidx_model::{
    AddressKind, Addresses, Answer, Error, FileOffset, KindReader, Miss, Module, Place, Reason, Request,
    answer_all, link,
};
use symidx_reader::Frame;

/// Queries that are placed before any is answered.
const BATCH: usize = 256;

/// A space, as queries are put to it.
#[derive(Clone, Copy)]
pub struct Lookup<'a> {
    pub map: &'a dyn AddressMap,
    /// Made at the first name, since listing a process's modules indexes them all.
    pub directory: &'a OnceLock<Directory>,
}

/// Where a query falls, before the index is read there.
struct Placed<'a> {
    place: Place<'a>,
    address: Option<u64>,
    /// If the place is ambiguous.
    candidates: SmallVec<[Place<'a>; 1]>,
}

impl<'a> Placed<'a> {
    fn request(&self, query: &Query<'_>) -> Request<'a> {
        Request { place: self.place, address: self.address.unwrap_or(0), kind: query.kind }
    }
}

impl<'a> Lookup<'a> {
    pub fn look_up(self, query: &Query<'_>) -> Result<Found<'a>, Error> {
        let placed = self.place(query)?;
        let Request { place, address, kind } = placed.request(query);
        Ok(self.found(query, &placed, place.answer(address, kind)))
    }

    /// Stops at the first error, once the queries before it have been visited.
    pub fn look_up_each<E: From<Error>>(
        self,
        queries: &[Query<'_>],
        mut visit: impl FnMut(usize, &Found<'a>, &[Frame<'a>]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut all_placed = Vec::with_capacity(queries.len().min(BATCH));
        let all = queries;
        // Few stacks have a call that needs them.
        let modules = LazyCell::new(|| self.modules_of(all));
        for (queries, first) in all.chunks(BATCH).zip((0..).step_by(BATCH)) {
            all_placed.clear();
            let placing =
                queries.iter().try_for_each(|query| self.place(query).map(|it| all_placed.push(it)));
            let mut outcome = Ok(());
            let ask = |slot: usize| all_placed[slot].request(&queries[slot]);
            answer_all(all_placed.len(), ask, |slot, answer, frames| {
                if outcome.is_ok() {
                    let mut found = self.found(&queries[slot], &all_placed[slot], *answer);
                    let caller = all.get(first + slot + 1).filter(|next| next.is_caller);
                    let caller = caller.and_then(|caller| match all_placed.get(slot + 1) {
                        Some(placed) => Some(placed.place),
                        None => Some(self.place(caller).ok()?.place),
                    });
                    let modules = std::iter::once(&modules).flat_map(|it| it.iter().copied());
                    let own = caller.and_then(|caller| self.link(&mut found, caller, modules));
                    outcome = match own.as_ref().map_or(frames, |it| it.as_deref().map_err(|it| *it)) {
                        Ok(frames) => visit(first + slot, &found, frames),
                        Err(cause) => Err(answer.damaged(cause).into()),
                    };
                }
            });
            outcome?;
            placing?;
        }
        Ok(())
    }

    /// The distinct modules that `queries` fall in.
    fn modules_of(self, queries: &[Query<'_>]) -> Vec<&'a Arc<Module>> {
        let mut modules = Vec::<&Arc<Module>>::new();
        for module in queries.iter().filter_map(|query| self.place(query).ok()?.place.module) {
            if !modules.iter().any(|known| Arc::ptr_eq(known, module)) {
                modules.push(module);
            }
        }
        modules
    }

    /// Adds what its caller says of `found`. Returns its frames if that has picked a twin.
    fn link(
        self,
        found: &mut Found<'a>,
        caller: Place<'a>,
        modules: impl Iterator<Item = &'a Arc<Module>> + Clone,
    ) -> Option<Result<Vec<Frame<'a>>, symidx_reader::Error>> {
        let link = link(found.answer.linked()?, caller.linked()?, modules.clone());
        found.tail_calls = link.placed_answers(modules, |module, jump| self.map.address_of(module, jump));
        found.answer = found.answer.as_twin(link.twin);
        link.twin.map(|_| found.answer.frames().collect())
    }

    pub fn read_as_stack(self, queries: &mut [Query<'_>]) {
        let mut reader = KindReader::new(Addresses::Stack);
        for query in queries {
            let value = match query.parse().map(|parsed| parsed.wanted) {
                Some(Wanted::Address(address)) => address,
                _ => 0,
            };
            match reader.read(value) {
                Ok(kind) => query.kind = kind,
                Err(reason) => query.pass_over(value, reason),
            }
            if let Ok(placed) = self.place(query) {
                let (kind, place) = placed.place.as_frame(query.kind);
                query.kind = kind;
                query.is_caller = kind == AddressKind::Return;
                reader.follow(place.callee());
            }
        }
    }

    fn names(self) -> Names<'a> {
        let modules = self.map.modules();
        Names { modules, directory: self.directory.get_or_init(|| Directory::new(modules)) }
    }

    /// Why nothing at all can be asked, if that is so.
    fn emptiness(self) -> Option<&'a Miss> {
        self.map.unavailable().filter(|_| self.map.modules().is_empty())
    }

    #[inline]
    fn place(self, query: &Query<'_>) -> Result<Placed<'a>, Error> {
        let map = self.map;
        let kind = query.kind;
        let missed =
            |reason| Ok(Placed { place: Place::nowhere(reason), address: None, candidates: SmallVec::new() });
        if let Some(miss) = self.emptiness() {
            return missed(miss.reason);
        }
        let Some(parsed) = query.parse() else {
            let (reason, address) = query.failure();
            return Ok(Placed { place: Place::nowhere(reason), address, candidates: SmallVec::new() });
        };
        Ok(match parsed.wanted {
            Wanted::Address(given) => {
                let place = self.locate(kind.adjust(given), query, parsed.module);
                if let Some(name) = parsed.as_name
                    && let Some(named) = self.place_word(name, parsed.module, query, place)?
                {
                    return Ok(named);
                }
                let is_ambiguous = place.address == Err(Reason::Ambiguous);
                Placed {
                    place,
                    address: if query.origin == Origin::File {
                        map.address_at(place, kind)
                    } else {
                        Some(given)
                    },
                    candidates: if is_ambiguous {
                        map.claimants(kind.adjust(given)).into()
                    } else {
                        SmallVec::new()
                    },
                }
            }
            Wanted::Symbol(wanted) => {
                let resolved = self.names().resolve(wanted, parsed.module.or(query.module), kind)?;
                if parsed.is_doubtful && resolved.candidates.is_empty() {
                    return missed(Reason::InvalidQuery);
                }
                let place = resolved.place();
                Placed { place, address: map.address_at(place, kind), candidates: resolved.candidates }
            }
        })
    }

    /// Where a word such as `add` falls, if a symbol has that name. As an address, it falls at `as_address`.
    fn place_word(
        self,
        name: &str,
        bracketed: Option<&str>,
        query: &Query<'_>,
        as_address: Place<'a>,
    ) -> Result<Option<Placed<'a>>, Error> {
        let wanted = SymbolOffset { name, offset: 0, size: None };
        let mut resolved = self.names().resolve(wanted, bracketed.or(query.module), query.kind)?;
        if resolved.candidates.is_empty() {
            return Ok(None);
        }
        resolved.candidates.extend(as_address.answer(0, query.kind).reason.is_none().then_some(as_address));
        let place = resolved.place();
        Ok(Some(Placed {
            place,
            address: self.map.address_at(place, query.kind),
            candidates: resolved.candidates,
        }))
    }

    #[inline]
    fn found(self, query: &Query<'_>, placed: &Placed<'a>, answer: Answer<'a>) -> Found<'a> {
        let mut found = Found::of(answer, placed.address, query.kind);
        let Some(reason) = answer.reason else { return found };
        if reason == Reason::Ambiguous {
            found.candidates =
                placed.candidates.iter().map(|&it| Found::in_map(self.map, it, query.kind)).collect();
        }
        found.miss = match self.emptiness() {
            Some(miss) => Some(miss.clone()),
            None if query.is_blank() => {
                Some(reason.because("a query is blank; each line gets an answer, even an empty one"))
            }
            None => explain(self.map, &answer, query.origin)
                .or_else(|| (reason == Reason::Ambiguous).then(|| reason.because(how_to_settle(query)))),
        };
        found
    }

    /// `bracketed` is the module that the query's text names.
    #[inline]
    fn locate(self, address: u64, query: &Query<'_>, bracketed: Option<&str>) -> Place<'a> {
        let map = self.map;
        let named = |name: &str| self.names().module(name);
        // An address in a module that is not loaded anywhere can only be an offset into it.
        let is_unloaded = |module: &&Arc<Module>| map.kernel().is_none() && module.is_relocatable();
        let module = match (bracketed.and_then(named).filter(is_unloaded), query.module, query.origin) {
            (Some(module), ..) => Some(module),
            (None, Some(name), _) => named(name),
            (None, None, Origin::File | Origin::Section(_)) => map.modules().first(),
            (None, None, Origin::Stext) => {
                return stext(map)
                    .map_or_else(Place::nowhere, |stext| map.locate(stext.wrapping_add(address)));
            }
            (None, None, Origin::Space) => return map.locate(address),
        };
        let Some(module) = module else { return Place::nowhere(Reason::MissingSymbols) };
        let linked = match query.origin {
            Origin::File => module.address_of_file_offset(FileOffset(address)),
            Origin::Section(section) => module.address_in_section(section, address),
            Origin::Space | Origin::Stext => module.address_in_section(".text", address),
        };
        Place::within(module, linked)
    }
}

fn explain(map: &dyn AddressMap, answer: &Answer<'_>, origin: Origin<'_>) -> Option<Miss> {
    let reason = answer.reason?;
    if (reason, origin) == (Reason::MissingComponent, Origin::File)
        && answer.module.and_then(Module::indexed).is_some()
    {
        return Some(reason.because(
            "the index has no load segments, which only the executable has: build it from that, with --debug-file",
        ));
    }
    let unplaced = map.kernel().and_then(Kernel::unplaced_modules).filter(|_| answer.module.is_none());
    let mut misses =
        answer.module.and_then(Module::miss).into_iter().chain(map.unavailable()).chain(unplaced);
    misses.find(|miss| miss.reason == reason).cloned()
}

fn how_to_settle(query: &Query<'_>) -> &'static str {
    match query.parse() {
        Some(ParsedQuery { as_name: Some(_), .. }) => {
            "a word is both a name and an address: write 0x before an address, or +0 after a name"
        }
        Some(ParsedQuery { wanted: Wanted::Symbol(_), .. }) => {
            "a name fits several places: add its /0xSIZE or its [MODULE], or give an address"
        }
        _ => "an address fits several modules: give a snapshot of that moment as the layout",
    }
}

fn stext(map: &dyn AddressMap) -> Result<u64, Reason> {
    let linked = || Some(map.modules().first()?.symbols_named("_stext").ok()?.first()?.start.0);
    let unknown = map.unavailable().map_or(Reason::MissingComponent, |miss| miss.reason);
    map.kernel().map_or_else(linked, Kernel::stext).ok_or(unknown)
}
