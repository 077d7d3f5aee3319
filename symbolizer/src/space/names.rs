//! From a name to the places that it could mean.

use super::query::SymbolOffset;
use foldhash::HashMap;
use smallvec::SmallVec;
use std::collections::BTreeSet;
use std::sync::Arc;
use symidx_model::plain_module_name;
use symidx_model::{AddressKind, Error, Indexed, LTO_SUFFIX, Module, Pattern, Place, Reason, Symbol};

/// The places that fit a name.
pub struct Resolved<'a> {
    pub candidates: SmallVec<[Place<'a>; 1]>,
    /// Why none does.
    miss: Place<'a>,
}

impl<'a> Resolved<'a> {
    /// The one place meant, or why there is not exactly one.
    pub fn place(&self) -> Place<'a> {
        match self.candidates[..] {
            [] => self.miss,
            [only] => only,
            _ => Place::nowhere(Reason::Ambiguous),
        }
    }

    fn seek(
        &mut self,
        module: &'a Arc<Module>,
        wanted: SymbolOffset<'_>,
        kind: AddressKind,
    ) -> Result<(), Error> {
        if let Some(miss) = module.miss() {
            self.miss = Place::within(module, Err(miss.reason));
        }
        for symbol in module.few_symbols_named(wanted.name).map_err(|cause| module.damaged(cause))? {
            match module.address_in_symbol(&symbol, wanted.offset, wanted.size, kind) {
                Ok(address) => self.candidates.push(Place::within(module, Ok(address))),
                Err(reason) => self.miss = Place::within(module, Err(reason)),
            }
        }
        Ok(())
    }
}

/// A space's modules, as names are sought in them.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub modules: &'a [Arc<Module>],
    pub directory: &'a Directory,
}

impl<'a> Names<'a> {
    /// The module called `name`. One with symbols is preferred.
    pub fn module(self, name: &str) -> Option<&'a Arc<Module>> {
        let mut modules = self.directory.named(self.modules, name).map(|(_, module)| module);
        modules.clone().find(|module| module.miss().is_none()).or_else(|| modules.next())
    }

    /// Seeks `wanted` as it is stored, and failing that as a demangled name.
    pub fn resolve(
        self,
        wanted: SymbolOffset<'_>,
        module: Option<&str>,
        kind: AddressKind,
    ) -> Result<Resolved<'a>, Error> {
        let mut resolved = self.resolve_stored(wanted, module, kind)?;
        if !resolved.candidates.is_empty()
            || !(wanted.name.contains("::") || wanted.name.contains(['(', '<', ' ']))
        {
            return Ok(resolved);
        }
        for name in self.mangled_names(wanted.name)?.iter().filter(|name| !name.contains(".cold")) {
            let found = self.resolve_stored(SymbolOffset { name, ..wanted }, module, kind)?;
            resolved.candidates.extend(found.candidates);
        }
        // A constructor has several names for one address.
        resolved.candidates.dedup_by_key(|place| (place.module.map(Arc::as_ptr), place.address));
        Ok(resolved)
    }

    /// The stored names that demangle to `name`. If none does, it is taken as a glob.
    fn mangled_names(self, name: &str) -> Result<BTreeSet<String>, Error> {
        let gather = |search: &dyn Fn(&'a Module) -> Result<Vec<Symbol<'a>>, symidx_reader::Error>| {
            let mut names = BTreeSet::new();
            for module in self.modules {
                let symbols = search(module).map_err(|cause| module.damaged(cause))?;
                names.extend(symbols.iter().map(|symbol| symbol.name.to_string()));
            }
            Ok::<_, Error>(names)
        };
        let names = gather(&|module| module.symbols_demangled_as(name))?;
        let pattern = Pattern::new(name);
        if names.is_empty() && pattern.is_glob() {
            gather(&|module| module.symbols_matching(&pattern))
        } else {
            Ok(names)
        }
    }

    /// The kernel prints `[module]` after every module's symbol, so without one, the first module's
    /// symbols hide the others'.
    fn resolve_stored(
        self,
        wanted: SymbolOffset<'_>,
        module_name: Option<&str>,
        kind: AddressKind,
    ) -> Result<Resolved<'a>, Error> {
        let named = module_name.into_iter().flat_map(|name| self.directory.named(self.modules, name));
        let first = self.modules.first().filter(|_| module_name.is_none()).map(|module| (0, module));
        let mut request = first.into_iter().chain(named).peekable();
        let reason = if request.peek().is_none() { Reason::MissingSymbols } else { Reason::UnknownAddress };
        let mut resolved = Resolved { candidates: SmallVec::new(), miss: Place::nowhere(reason) };
        for (position, module) in request {
            resolved.seek(module, wanted, kind)?;
            let is_settled =
                !resolved.candidates.is_empty() || resolved.miss.address == Err(Reason::BuildIdMismatch);
            if position == 0 && is_settled {
                return Ok(resolved);
            }
        }
        if let ([first, _, ..], None) = (self.modules, module_name) {
            let holders = self.directory.holders(wanted.name).map_err(|cause| first.damaged(cause))?;
            for position in holders.into_iter().filter(|&position| position != 0) {
                resolved.seek(&self.modules[position], wanted, kind)?;
            }
        }
        Ok(resolved)
    }
}

/// It holds positions among the modules that it was made of.
#[derive(Debug, Default)]
pub struct Directory {
    by_file_name: HashMap<String, Vec<usize>>,
    /// The first index, which in a kernel is the bundle.
    bundle: Option<Indexed>,
    /// By the position of their object in that index.
    bundled: HashMap<usize, Vec<usize>>,
    /// Those with symbols from elsewhere.
    others: Vec<usize>,
}

impl Directory {
    pub fn new(modules: &[Arc<Module>]) -> Self {
        let bundle = modules.iter().find_map(|module| module.indexed());
        let mut directory = Self { bundle: bundle.cloned(), ..Self::default() };
        for (position, module) in modules.iter().enumerate() {
            directory.by_file_name.entry(plain_module_name(module.name())).or_default().push(position);
            match module.indexed().zip(bundle) {
                Some((own, bundle)) if std::ptr::eq(own.outline_file(), bundle.outline_file()) => {
                    directory.bundled.entry(own.position()).or_default().push(position);
                }
                _ => directory.others.extend(module.miss().is_none().then_some(position)),
            }
        }
        directory
    }

    /// The modules called `name`, in order.
    pub fn named<'a>(
        &self,
        modules: &'a [Arc<Module>],
        name: &str,
    ) -> impl Iterator<Item = (usize, &'a Arc<Module>)> + Clone {
        let positions = self.by_file_name.get(&plain_module_name(name)).into_iter().flatten();
        positions.map(|&position| (position, &modules[position])).filter(move |(_, it)| it.is_named(name))
    }

    /// The positions, in order, of all the modules in which [`Module::symbols_named`] could find `name`.
    pub fn holders(&self, name: &str) -> Result<Vec<usize>, symidx_reader::Error> {
        let mut positions = self.others.clone();
        if let Some(index) = self.bundle.as_ref().map(|bundle| bundle.outline_file().index()) {
            let bare = name.split_once(LTO_SUFFIX).map(|(bare, _)| index.symbols_named(bare.as_bytes()));
            let suffixed = index.symbols_starting_with([name, LTO_SUFFIX].concat().as_bytes());
            for found in
                index.symbols_named(name.as_bytes()).chain(suffixed).chain(bare.into_iter().flatten())
            {
                positions.extend(self.bundled.get(&found?.0).into_iter().flatten());
            }
        }
        positions.sort_unstable();
        positions.dedup();
        Ok(positions)
    }
}
