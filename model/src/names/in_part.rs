//! The functions and lines of a large file that has no index yet. They are read as each address is asked for.

use foldhash::HashMap;
use std::sync::{Mutex, OnceLock, RwLock};
use symidx_base::fork::ForkLocal;
use symidx_base::sync::lock;
use symidx_reader::MappedIndex;

/// After this many addresses, the whole index is built.
const MAX_PIECES: usize = 2048;

/// Indexes a file in part.
pub trait PartReader: Send {
    /// An index that is good for `address` alone. `None` if it is time for the whole one.
    fn index_at(&mut self, address: u64) -> Option<MappedIndex>;
}

type MakeWhole<Whole> = dyn Fn() -> Option<Whole> + Send + Sync;

pub(crate) struct InPart<Whole> {
    /// A child of `fork` has no reader, and builds the whole index.
    state: ForkLocal<Mutex<State>>,
    /// Answers borrow from these, so none is dropped.
    pieces: Box<[OnceLock<Box<MappedIndex>>]>,
    /// It holds files open, so it is dropped once it has served.
    make_whole: RwLock<Option<Box<MakeWhole<Whole>>>>,
    /// `None` within, if it could not be built.
    whole: OnceLock<Option<Whole>>,
    /// The whole index is being made elsewhere. An address that cannot be read then gets only its name.
    pub is_interim: bool,
}

#[derive(Default)]
struct State {
    reader: Option<Box<dyn PartReader>>,
    /// The position of each address's piece.
    known: HashMap<u64, usize>,
}

impl<Whole: std::fmt::Debug> std::fmt::Debug for InPart<Whole> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("InPart").field("whole", &self.whole).finish_non_exhaustive()
    }
}

impl<Whole> InPart<Whole> {
    pub fn new(reader: Box<dyn PartReader>, make_whole: Option<Box<MakeWhole<Whole>>>) -> Self {
        let state = ForkLocal::<Mutex<State>>::new();
        lock(state.get()).reader = Some(reader);
        let pieces = std::iter::repeat_with(OnceLock::new).take(MAX_PIECES).collect();
        Self {
            state,
            pieces,
            is_interim: make_whole.is_none(),
            make_whole: make_whole.into(),
            whole: OnceLock::new(),
        }
    }

    /// The whole index, if it has been built.
    #[inline]
    pub fn built(&self) -> Option<&Whole> {
        self.whole.get()?.as_ref()
    }

    #[inline]
    pub fn has_ended(&self) -> bool {
        self.whole.get().is_some()
    }

    /// Builds the whole index, unless that has been tried. `adopt` sees it before anyone else does.
    pub fn finish(&self, adopt: impl FnOnce(&Whole)) {
        let mut state = lock(self.state.get());
        if !self.has_ended() {
            // Its temporary files go first.
            state.reader = None;
            let whole = self.make_whole.read().ok().and_then(|make| make.as_ref()?());
            let _ = self.whole.set(whole.inspect(adopt));
            // A `fork` may have left it locked.
            drop(self.make_whole.try_write().map(|mut make| make.take()));
        }
    }

    /// `None` if it is time for the whole index.
    pub fn piece_at(&self, address: u64) -> Option<&MappedIndex> {
        let State { reader, known } = &mut *lock(self.state.get());
        if !known.contains_key(&address) {
            let slot = self.pieces.get(known.len())?;
            match reader.as_mut()?.index_at(address) {
                Some(piece) => slot.set(piece.into()).ok()?,
                None if self.is_interim => {}
                None => *reader = None,
            }
            known.insert(address, known.len());
        }
        self.pieces[known[&address]].get().map(|piece| &**piece)
    }
}
