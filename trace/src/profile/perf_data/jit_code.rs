//! Which of a jitdump's functions is where, as of the latest sample.

use crate::profile::files::Files;
use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use symidx_model::{JitDump, JitLoad, NameTable};
use symidx_reader::unwind::Rule;
use symidx_symbolizer::process::{MappedFile, Mapping, Mappings};

/// A process's compiled code. A later mapping of the memory that it is in does not end it, as `mprotect` makes those.
#[derive(Default)]
pub struct JitCode {
    /// Each is of one function's place in a dump.
    loaded: Mappings,
    /// The last is the process's own, if any of its loads are to come.
    dumps: Vec<Rc<Dump>>,
    coming: std::vec::IntoIter<JitLoad>,
}

struct Dump {
    file: Arc<MappedFile>,
    machine: u16,
    /// Whether it has the recording's clock. Otherwise the order of loads and samples is unknown.
    is_timed: bool,
    functions: Vec<Function>,
}

struct Function {
    place: Range<u64>,
    eh_frame: Box<[u8]>,
    rows: OnceCell<Vec<(Range<u64>, Rule)>>,
}

impl JitCode {
    pub fn inherited(&self) -> Self {
        Self { loaded: self.loaded.clone(), dumps: self.dumps.clone(), ..Self::default() }
    }

    pub fn follow(&mut self, mut dump: JitDump, has_its_clock: bool, files: &mut Files) {
        let functions = dump.functions.iter().enumerate().map(|(position, it)| Function {
            place: it.start..it.start + it.extent,
            eh_frame: dump.eh_frames.remove(&position).unwrap_or_default(),
            rows: OnceCell::new(),
        });
        self.dumps.push(Rc::new(Dump {
            functions: functions.collect(),
            file: files.add_functions(NameTable { ranges: dump.functions, is_sized: true }),
            machine: dump.machine,
            is_timed: has_its_clock && dump.is_monotonic,
        }));
        self.coming = dump.loads.into_iter();
    }

    /// Returns whether any code has come.
    #[inline]
    pub fn advance(&mut self, now: Option<u64>) -> bool {
        let before = self.coming.len();
        while let (Some(load), Some(dump)) = (self.coming.as_slice().first(), self.dumps.last())
            && (!dump.is_timed || Some(load.time) <= now)
        {
            let place = &dump.functions[load.function].place;
            let range = load.address..load.address.saturating_add(place.end - place.start);
            self.loaded.insert(Mapping {
                range,
                offset: place.start,
                is_executable: true,
                file: dump.file.clone(),
            });
            self.coming.next();
        }
        self.coming.len() < before
    }

    fn find(&self, address: u64) -> Option<(&Mapping, &Dump)> {
        let mapping = self.loaded.at(address)?;
        Some((mapping, self.dumps.iter().rfind(|dump| dump.file.id() == mapping.file.id())?))
    }

    /// The function at `address`, if the time says which that is.
    pub fn at(&self, address: u64) -> Option<&Mapping> {
        self.find(address).filter(|(_, dump)| dump.is_timed).map(|(mapping, _)| mapping)
    }

    pub fn unwind_rule(&self, address: u64) -> Option<Rule> {
        let (mapping, dump) = self.find(address)?;
        let place = mapping.offset_of(address);
        let function = dump.functions.get(dump.functions.partition_point(|it| it.place.end <= place))?;
        let rows =
            function.rows.get_or_init(|| symidx_builder::jit_unwind_rows(&function.eh_frame, dump.machine));
        let offset = place - function.place.start;
        rows.iter().find(|(range, _)| range.contains(&offset)).map(|(_, rule)| *rule)
    }
}
