//! Joins the units' calls: finds each callee's code, and keeps the calls that tell something about a stack.

use super::calls::{CallLog, Calls, Node, Target, Twin, UnitCalls};
use super::code::Code;
use super::folded::function_of;
use super::marks;
use super::symbols::{Binding, Folding, Symbol, Symbols, source_name};
use super::twins::{Bodies, TwinCode};
use foldhash::{HashMap, HashSet};
use std::collections::{BTreeMap, BTreeSet};

/// A search through more functions than this gives up.
const MAX_VISITED: usize = 256;

/// Where a call leads, with the name that it used.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Edge<'a> {
    Unknown,
    Import(&'a [u8]),
    Code(u64, &'a [u8]),
}

#[derive(Default)]
struct Function<'a> {
    parts: BTreeSet<u64>,
    /// Empty for one that is known to make none.
    tail_calls: BTreeMap<u64, Edge<'a>>,
}

/// Gives the bytes of code from an address on.
pub type CodeBytes<'a> = dyn Fn(u64) -> Option<&'a [u8]> + 'a;

struct Graph<'a> {
    symbols: &'a Symbols,
    by_name: HashMap<&'a [u8], Vec<&'a Symbol>>,
    /// Those that list their tail calls.
    functions: HashMap<u64, Function<'a>>,
    calls: BTreeMap<u64, Edge<'a>>,
}

/// `x86_code` is `None` for other machines.
pub fn link(
    log: &CallLog,
    is_whole: bool,
    symbols: &Symbols,
    code: &mut Code,
    x86_code: Option<&CodeBytes<'_>>,
) -> Calls {
    let mut graph =
        Graph { symbols, by_name: HashMap::default(), functions: HashMap::default(), calls: BTreeMap::new() };
    for symbol in symbols.list.iter().filter(|it| it.is_code) {
        graph.by_name.entry(symbols.names.get(symbol.name)).or_default().push(symbol);
    }
    log.units.iter().for_each(|unit| graph.add(unit));
    for definition in log.units.iter().flat_map(|unit| &unit.definitions) {
        let entry = definition.parts[0];
        let is_omitted =
            |bytes| definition.may_omit_tail_calls && graph.has_unlisted_jump(entry, code, bytes);
        if !definition.has_all_tail_calls || x86_code.is_some_and(is_omitted) {
            graph.functions.remove(&entry);
        }
    }
    let mut calls = graph.finish(is_whole, &Bodies::new(log), code);
    if is_whole {
        calls.marked = marks::by_file(log, code);
    }
    calls
}

impl<'a> Graph<'a> {
    fn at(&self, address: u64) -> &'a [Symbol] {
        let list = &self.symbols.list;
        &list[list.partition_point(|it| it.address < address)
            ..list.partition_point(|it| it.address <= address)]
    }

    fn is_folded(&self, address: u64) -> bool {
        self.at(address).iter().any(|it| it.folding != Folding::None)
    }

    /// `own` has the entries of the functions that the caller's unit defines.
    fn resolve(&self, name: &'a [u8], own: &HashMap<&[u8], Vec<u64>>) -> Edge<'a> {
        let named = self.by_name.get(name).map_or(&[][..], |it| it);
        let own = own.get(name).map_or(&[][..], |it| it);
        let only = |is_wanted: &dyn Fn(&Symbol) -> bool| {
            let mut found = named.iter().filter(|it| is_wanted(it));
            found
                .next()
                .filter(|first| found.all(|it| it.address == first.address))
                .map(|it| Edge::Code(it.address, name))
        };
        let is_imported = || self.by_name.contains_key(&[name, b"@plt"].concat()[..]);
        // A hidden function is local once it is linked, and so is another unit's static one.
        let found = only(&|it| own.contains(&it.address))
            .or_else(|| only(&|it| it.binding != Binding::Local && own.is_empty()));
        match (found, own) {
            (Some(found), _) => found,
            // Only a clone is left of it.
            (None, [clone]) => Edge::Code(*clone, name),
            (None, []) if !name.is_empty() && (named.is_empty() || is_imported()) => Edge::Import(name),
            (None, []) => only(&|_| true).unwrap_or(Edge::Unknown),
            (None, _) => Edge::Unknown,
        }
    }

    fn add(&mut self, unit: &'a UnitCalls) {
        let mut own = HashMap::<_, Vec<_>>::default();
        for definition in &unit.definitions {
            own.entry(&*definition.name).or_default().push(definition.parts[0]);
            self.functions.entry(definition.parts[0]).or_default().parts.extend(&definition.parts[1..]);
        }
        let edges = unit.callees.iter().map(|callee| {
            // The linker may have put another unit's function in place of a weak one.
            let is_kept = |&address: &u64| !self.at(address).is_empty();
            callee
                .address
                .filter(is_kept)
                .map_or_else(|| self.resolve(&callee.name, &own), |it| Edge::Code(it, &callee.name))
        });
        let edges = Vec::from_iter(edges);
        for site in &unit.sites {
            let entry = unit.definitions[site.caller as usize].parts[0];
            let edge = match site.callee.map_or(Edge::Unknown, |callee| edges[callee as usize]) {
                // Each twin of the caller may have named another twin of the callee.
                Edge::Code(address, _) if self.is_folded(entry) => Edge::Code(address, b""),
                edge => edge,
            };
            let sites = if site.is_tail {
                &mut self.functions.entry(entry).or_default().tail_calls
            } else {
                &mut self.calls
            };
            let known = sites.entry(site.address).or_insert(edge);
            *known = if *known == edge { edge } else { Edge::Unknown };
        }
    }

    /// Whether a row of the function ends in a jump out of it that the DWARF does not list.
    fn has_unlisted_jump(&self, entry: u64, code: &Code, bytes: &CodeBytes<'_>) -> bool {
        let (Some(symbol), Some(function)) = (self.at(entry).last(), self.functions.get(&entry)) else {
            return false;
        };
        let Some(bytes) = bytes(entry).and_then(|it| it.get(..symbol.extent as usize)) else { return false };
        let rows = &code.rows[code.rows.partition_point(|row| row.end <= entry)..];
        rows.iter().take_while(|row| row.end <= symbol.range().end).any(|row| {
            let start = row.start.max(entry);
            let is_jump = match bytes[(start - entry) as usize..(row.end - entry) as usize] {
                // `jmp *MEMORY`, other than through a table of a switch.
                [.., 0xff, 0x20..=0x23 | 0x26 | 0x27]
                | [.., 0xff, 0x60..=0x63 | 0x65..=0x67, _]
                | [.., 0xff, 0x64, _, _] => true,
                [.., 0xff, 0x25 | 0xa0..=0xa3 | 0xa5..=0xa7, _, _, _, _] => true,
                [.., 0xff, 0x24, index] => index & 7 != 5,
                [.., 0xe9, a, b, c, d] => {
                    let target = row.end.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
                    self.symbols.names_at(target).any(|name| {
                        name.starts_with(b"__llvm_retpoline") || name.starts_with(b"__x86_indirect")
                    })
                }
                _ => false,
            };
            is_jump && function.tail_calls.range(start..row.end).next().is_none()
        })
    }

    /// Whether a frame in the code at `address` can only be that of the call which entered it.
    fn is_entered_once(&self, address: u64) -> bool {
        let (mut pending, mut seen) = (vec![address], HashSet::default());
        while let Some(next) = pending.pop() {
            let Some(function) = self.functions.get(&next).filter(|_| seen.len() < MAX_VISITED) else {
                return false;
            };
            for edge in function.tail_calls.values() {
                match *edge {
                    Edge::Unknown => return false,
                    Edge::Code(target, _) if target == address => return false,
                    Edge::Code(target, _) if seen.insert(target) => pending.push(target),
                    _ => {}
                }
            }
        }
        true
    }

    /// The twins at `address` that a call's name is proof of, each by what its symbols have in common.
    fn twins_at(&self, address: u64, bodies: &Bodies<'_>) -> Vec<&'a Symbol> {
        let name = |symbol: &Symbol| self.symbols.names.get(symbol.name);
        let mut twins = Vec::from_iter(self.at(address).iter().filter(|it| it.folding == Folding::Twin));
        let has_body = |symbol: &Symbol| bodies.get(address, name(symbol)).is_some();
        // A compiler that folds functions may send the calls of all to the one that it keeps.
        if !twins.iter().all(|it| has_body(it)) {
            twins.retain(|it| !has_body(it) && bodies.has_any(address));
        }
        twins.retain(|_| self.is_entered_once(address));
        twins
    }

    /// Whether a call to `address` can have hidden frames that are known.
    fn may_hide(&self, address: u64) -> bool {
        let tail_calls = self.functions.get(&address).map(|it| &it.tail_calls);
        tail_calls.is_some_and(|it| !it.is_empty() && it.values().all(|edge| *edge != Edge::Unknown))
    }

    fn finish(&self, is_whole: bool, bodies: &Bodies<'_>, code: &mut Code) -> Calls {
        let key = |name: &'a [u8]| function_of(source_name(name));
        let folded = self.symbols.list.iter().filter(|it| it.folding == Folding::Twin).map(|it| it.address);
        let mut twins = BTreeMap::new();
        for address in BTreeSet::from_iter(folded) {
            let named = self
                .twins_at(address, bodies)
                .into_iter()
                .map(|it| (key(self.symbols.names.get(it.name)), it));
            twins.extend(named.filter_map(|(name, symbol)| Some(((address, name?), symbol))));
        }
        let twin_of = |edge: Edge<'a>| match edge {
            Edge::Code(address, name) if self.is_folded(address) => {
                Some((address, key(name)?)).filter(|it| twins.contains_key(it))
            }
            _ => None,
        };
        let is_telling = |edge: Edge<'a>| match edge {
            Edge::Code(address, _) => is_whole && self.may_hide(address) || twin_of(edge).is_some(),
            Edge::Import(_) => is_whole,
            Edge::Unknown => false,
        };
        let sites = Vec::from_iter(self.calls.iter().filter(|(_, edge)| is_telling(**edge)));
        let called = HashSet::from_iter(sites.iter().filter_map(|(_, edge)| twin_of(**edge)));
        let kept = Vec::from_iter(twins.iter().filter(|(twin, _)| is_whole || called.contains(twin)));

        // Any function of a whole graph may be called by name, so only those that are known to make no tail call are left out.
        let mut addresses = BTreeSet::from_iter(kept.iter().map(|((address, _), _)| *address));
        let is_leaf = |address| self.functions.get(&address).is_some_and(|it| it.tail_calls.is_empty());
        let exported =
            self.symbols.list.iter().filter(|it| is_whole && it.is_code && it.binding != Binding::Local);
        let mut pending = Vec::from_iter(exported.map(|it| it.address).filter(|&it| !is_leaf(it)));
        let code_of = |edge: &Edge<'_>| if let Edge::Code(address, _) = *edge { Some(address) } else { None };
        pending.extend(sites.iter().filter(|_| is_whole).filter_map(|(_, edge)| code_of(edge)));
        let mut seen = HashSet::default();
        while let Some(address) = pending.pop() {
            if seen.insert(address) && self.may_hide(address) {
                pending.extend(self.functions[&address].tail_calls.values().filter_map(code_of));
            }
        }
        addresses.extend(seen);
        // A function that is called by name may have a cold part, too.
        let has_parts = |it: &&Symbol| self.functions.get(&it.address).is_some_and(|it| !it.parts.is_empty());
        addresses.extend(
            self.symbols
                .list
                .iter()
                .filter(|it| is_whole && it.binding != Binding::Local)
                .filter(has_parts)
                .map(|it| it.address),
        );
        let addresses = Vec::from_iter(addresses);
        let node = |address: u64| addresses.partition_point(|&it| it < address) as u32;

        let mut calls = Calls { is_whole, ..Calls::default() };
        let mut twin_code = TwinCode::default();
        for ((address, _), symbol) in &kept {
            let name = self.symbols.names.get(symbol.name);
            let start = twin_code.add(symbol.range(), name, bodies, code);
            calls.twins.push(Twin { node: node(*address), name: code.names.intern(name), start });
        }
        calls.twin_rows = twin_code.rows;
        let mut target = |edge: Edge<'a>| match (
            edge,
            twin_of(edge).and_then(|twin| kept.binary_search_by(|it| it.0.cmp(&twin)).ok()),
        ) {
            (_, Some(twin)) => Some(Target::Twin(twin as u32)),
            (Edge::Code(address, _), _) => Some(Target::Node(node(address))),
            (Edge::Import(name), _) => Some(Target::Import(code.names.intern(name))),
            (Edge::Unknown, _) => None,
        };
        calls.sites = sites.iter().filter_map(|(address, edge)| Some((**address, target(**edge)?))).collect();
        for (&address, number) in addresses.iter().zip(0..) {
            let function = self.functions.get(&address);
            let tail_calls = match function {
                Some(function) if is_whole && self.may_hide(address) => {
                    function.tail_calls.iter().map(|(at, edge)| Some((*at, target(*edge)?))).collect()
                }
                _ => is_leaf(address).then(Vec::new),
            };
            calls.parts.extend(function.iter().flat_map(|it| &it.parts).map(|&part| (part, number)));
            calls.nodes.push(Node { address, tail_calls });
        }
        calls.parts.sort_unstable();
        calls
    }
}
