//! Indexes single addresses of a large file, by reading only the units that have them.

use super::object::{self, Named};
use super::single::assumed_release;
use super::threads;
use crate::encode::Encoder;
use crate::input::Input;
use crate::locate::{DebugFiles, DebugInputs, Supplement};
use crate::model::entries::{self, add_entry_rows};
use crate::model::folded::{self, Suspects};
use crate::model::layers::{self, Layer};
use crate::model::merge::merge_window;
use crate::model::packed::{Claim, PackedCode, Pool};
use crate::model::{Code, Object, Symbols};
use crate::options::Options;
use crate::read::dwarf::{ChosenUnits, Context};
use crate::read::elf::header;
use crate::warning::Warnings;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

/// What each step costs, in the bytes of debug info that a whole build reads in that time.
const SYMBOL_COST: u64 = 48;
const ADDRESS_COST: u64 = 64 << 10;
const READ_BYTE_COST: u64 = 2;
const EXPANDED_BYTES_PER_COST: u64 = 3;

/// A file that is open for single addresses. Their answers are those of its whole index.
///
/// ```
/// use symidx_builder::{Input, Options, Partial};
///
/// let program = Input::open(std::env::current_exe()?)?;
/// if let Some((mut partial, _outline)) = Partial::open(program.into(), &Options::default())
///     && let Some(bytes) = partial.index_at(0x4_0000)
/// {
///     println!("{:?}", symidx_reader::Index::parse(&bytes)?.main_object().frames(0x4_0000).next());
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Partial(Opened);

self_cell::self_cell!(
    struct Opened {
        owner: Inputs,
        #[not_covariant]
        dependent: Reading,
    }
);

struct Inputs {
    main: Arc<Input>,
    debug: DebugInputs,
    options: Options<'static>,
}

struct Reading<'a> {
    files: DebugFiles<'a>,
    options: &'a Options<'static>,
    symbols: Symbols,
    code_ranges: Vec<Layer<()>>,
    pool: Mutex<Pool>,
    go_table: Option<PackedCode>,
    go_table_size: u64,
    /// `None` without DWARF.
    chosen: Option<ChosenUnits<'a>>,
    /// By their positions.
    units: BTreeMap<usize, PackedCode>,
    address_count: u64,
}

impl std::fmt::Debug for Partial {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Partial").field(&self.0.borrow_owner().main.path()).finish()
    }
}

impl Partial {
    /// Also gives the file's outline: an index with all but its functions and lines, which is not fit to be stored.
    ///
    /// `None` if only a whole build will do: the file has yet to be linked, lacks a symbol table, or needs a warning.
    pub fn open(main: Arc<Input>, options: &Options<'_>) -> Option<(Self, Vec<u8>)> {
        let debug = DebugInputs::find(&main, options).ok()?;
        let mut outline = Vec::new();
        let opened = Opened::try_new(Inputs { main, debug, options: options.detached() }, |inputs| {
            let open = || Reading::open(inputs.debug.files(&inputs.main).ok()?, &inputs.options);
            let (reading, bytes) = threads::run(inputs.options.threads, open).ok_or(())?;
            outline = bytes;
            Ok::<_, ()>(reading)
        });
        Some((Self(opened.ok()?), outline))
    }

    /// From now on, only a whole build can answer for an address that would take its reads past this many bytes of units.
    pub fn limit_reads(&mut self, bytes: usize) {
        self.0.with_dependent_mut(|_, reading| {
            reading.chosen.iter_mut().for_each(|it| it.max_read_size = bytes)
        });
    }

    /// An index that is good for `address` alone. `None` if only a whole build can answer for it.
    pub fn index_at(&mut self, address: u64) -> Option<Vec<u8>> {
        self.0.with_dependent_mut(|inputs, reading| {
            // A second thread helps only to decompress the shared sections.
            let threads = if reading.units.is_empty() { inputs.options.threads } else { Some(1) };
            let bytes = threads::run(threads, || {
                Encoder::default().finish_quickly(&reading.object_at(address)?).ok()
            });
            inputs.debug.check_unchanged(&inputs.main).ok().and(bytes)
        })
    }

    /// The work so far, as a number to set against [`DebugInfo::size`](super::DebugInfo::size), which is a whole build's.
    pub fn cost(&self) -> u64 {
        self.0.with_dependent(|_, reading| {
            let of_dwarf = |it: &ChosenUnits<'_>| {
                it.read_size as u64 * READ_BYTE_COST + it.expanded_size() as u64 / EXPANDED_BYTES_PER_COST
            };
            reading.symbols.list.len() as u64 * SYMBOL_COST
                + reading.address_count * ADDRESS_COST
                + reading.chosen.as_ref().map_or(0, of_dwarf)
                + reading.go_table_size
        })
    }
}

impl<'a> Reading<'a> {
    fn open(files: DebugFiles<'a>, options: &'a Options<'static>) -> Option<(Self, Vec<u8>)> {
        let (main, debug) = (&files.main, files.debug());
        let is_plain =
            !main.is_relocatable && debug.export.is_none() && files.ignored.is_empty() && !options.slim;
        (is_plain && !matches!(files.supplement, Supplement::Missing(_))).then_some(())?;
        let mut warnings = Warnings::new(main.path, options);
        let (named, (header, chosen)) = rayon::join(
            || object::read_names(&files, options, &mut warnings),
            || (header::without_digest(main, debug), debug.has_dwarf().then(|| ChosenUnits::open(&files))),
        );
        let Named { mut symbols, has_all_symbols, go_table, .. } = named.ok()?;
        let chosen = chosen.map_or(Some(None), |chosen| chosen.map(Some))?;
        folded::mark(&mut symbols, &Default::default());
        let mut outline = Object { symbols, ..header };
        object::describe(&mut outline, &files, has_all_symbols, true, options, &warnings);
        (has_all_symbols && warnings.into_list().is_empty()).then_some(())?;
        let encoder = Encoder::new(options).assuming(assumed_release(&outline, main.path, options).ok()?);
        let bytes = encoder.finish_quickly(&outline).ok()?;

        let pool = Mutex::default();
        let reading = Self {
            options,
            symbols: outline.symbols,
            code_ranges: object::code_ranges(&files),
            go_table_size: go_table.as_ref().map_or(0, |_| crate::read::go::table_size(&files.main)),
            go_table: go_table.map(|table| PackedCode::new(table, &pool)),
            pool,
            chosen,
            units: BTreeMap::new(),
            address_count: 0,
            files,
        };
        Some((reading, bytes))
    }

    fn object_at(&mut self, address: u64) -> Option<Object> {
        self.address_count += 1;
        let point = address..address.checked_add(1)?;
        let symbols = self.symbols.around(&point);
        if layers::find(&self.code_ranges, address).is_none() {
            return Some(Object { symbols, ..Object::default() });
        }
        let suspects = Suspects::among(&symbols);
        let is_suspect =
            symbols.list.iter().any(|it| it.address <= address && suspects.may_be_at(it.address));
        let has_first_word = self.read_first(&point)?;
        let code = self.merge(&symbols, &point);
        if has_first_word && !is_suspect && entries::is_settled(&code) {
            return Some(Object { symbols, code, ..Object::default() });
        }

        let window = entries::window_of(&self.symbols, address);
        let mut symbols = self.symbols.around(&window);
        let suspects = if is_suspect { Suspects::among(&symbols) } else { Suspects::default() };
        self.read_all(&window, !has_first_word, &suspects, is_suspect)?;
        let has_lto = self.chosen.as_ref().is_some_and(|chosen| chosen.has_lto);
        // Then a unit that has no code here may define one of the names.
        (!is_suspect || !has_lto && !object::may_fold_across_units(&self.files)).then_some(())?;
        let defined = suspects.into_defined();
        folded::mark(&mut symbols, &defined);
        let mut code = self.merge(&symbols, &window);
        (!entries::may_be_padding(&code, &symbols, address)).then_some(())?;
        add_entry_rows(&mut code, &symbols);
        Some(Object { symbols, code, ..Object::default() })
    }

    /// Reads the units that have `point`, until one knows both its function and its line, which no later one overrules.
    /// Returns whether one does.
    fn read_first(&mut self, point: &Range<u64>) -> Option<bool> {
        let knows = |unit: &PackedCode| unit.claim_at(point.start) == Some(Claim::Both);
        if self.go_table.as_ref().is_some_and(knows) {
            return Some(true);
        }
        let mut first = 0;
        while let Some(position) = self.next_with(first, point)? {
            self.read(vec![position], &Suspects::default(), false)?;
            if knows(&self.units[&position]) {
                return Some(true);
            }
            first = position + 1;
        }
        Some(false)
    }

    fn read_all(
        &mut self,
        window: &Range<u64>,
        takes_silent: bool,
        suspects: &Suspects<'_>,
        again: bool,
    ) -> Option<()> {
        let mut positions = Vec::new();
        while let Some(position) = self.next_with(positions.last().map_or(0, |last| last + 1), window)? {
            positions.push(position);
        }
        positions.extend(self.chosen.iter().filter(|_| takes_silent).flat_map(ChosenUnits::silent));
        self.read(positions, suspects, again)
    }

    fn next_with(&mut self, first: usize, window: &Range<u64>) -> Option<Option<usize>> {
        self.chosen.as_mut().map_or(Some(None), |chosen| chosen.next_with(&self.files, first, window))
    }

    /// Units are read `again` for the sake of the `suspects`.
    fn read(&mut self, mut positions: Vec<usize>, suspects: &Suspects<'_>, again: bool) -> Option<()> {
        positions.retain(|position| again || !self.units.contains_key(position));
        if !positions.is_empty() {
            let Self { options, symbols, pool, code_ranges, .. } = self;
            let context = Context {
                options,
                symbols,
                suspects,
                pool,
                code_ranges,
                calls: None,
                twins: &Default::default(),
            };
            let codes = self.chosen.as_mut()?.read(&self.files, &positions, &context)?;
            self.units.extend(positions.into_iter().zip(codes));
        }
        Some(())
    }

    fn merge(&mut self, symbols: &Symbols, window: &Range<u64>) -> Code {
        let units = self.go_table.iter().chain(self.units.values());
        merge_window(units, self.pool.get_mut().unwrap_or_else(PoisonError::into_inner), symbols, window)
    }
}
