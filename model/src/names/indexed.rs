//! An open index.

use super::in_part::{InPart, PartReader};
use crate::build_id::BuildId;
use crate::miss::{Miss, Reason};
use crate::name_cache::NameCache;
use std::path::Path;
use std::sync::Arc;
use symidx_reader::{MappedIndex, Object, OpenError, Segment};

/// One object of an open index.
///
/// A large file that has no index yet is read in part, an address at a time. [`object`](Self::object) and
/// [`file`](Self::file) then build its index, and the other calls do not.
#[derive(Clone, Debug)]
pub struct Indexed {
    file: Arc<MappedIndex>,
    name_cache: Arc<NameCache>,
    position: usize,
    /// The segments of the file in hand, if they are not those that the index records.
    moved: Option<Arc<[Segment]>>,
    /// The name of the file in hand, if the index records none.
    file_name: Option<Arc<String>>,
    shortfall: Option<Arc<Shortfall>>,
    /// If `file` is only an outline.
    in_part: Option<Arc<InPart<Self>>>,
}

/// Why an index has only the names of a file that has more. Such an index is never stored.
#[derive(Debug)]
pub struct Shortfall {
    /// The cause.
    pub miss: Miss,
    /// The size of the debug info that was not read.
    pub debug_size: u64,
    /// Whether all of that is on this machine.
    pub is_local: bool,
}

impl Shortfall {
    /// That of an index whose lines are on their way.
    pub fn pending() -> Self {
        Self { miss: Reason::Pending.because("its lines are being sought"), debug_size: 0, is_local: false }
    }
}

impl Indexed {
    /// The first object of `file`.
    pub fn new(file: MappedIndex) -> Self {
        Self {
            name_cache: NameCache::new(file.bytes()).into(),
            file: Arc::new(file),
            position: 0,
            moved: None,
            file_name: None,
            shortfall: None,
            in_part: None,
        }
    }

    /// The first object of the index at `path`, unless that is damaged.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, OpenError> {
        MappedIndex::open(path).map(Self::new)
    }

    /// The first object of a copy of `bytes`.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, OpenError> {
        MappedIndex::from_bytes(bytes).map(Self::new)
    }

    /// This outline of a file, with functions and lines from `reader` until it is time for `make_whole`.
    pub fn in_part(
        self,
        reader: impl PartReader + 'static,
        make_whole: impl Fn() -> Option<Self> + Send + Sync + 'static,
    ) -> Self {
        Self { in_part: Some(InPart::new(Box::new(reader), Some(Box::new(make_whole))).into()), ..self }
    }

    /// This outline, with what functions and lines `reader` can give while the whole index is made elsewhere.
    pub fn in_the_interim(self, reader: impl PartReader + 'static) -> Self {
        Self { in_part: Some(InPart::new(Box::new(reader), None).into()), ..self }
    }

    /// The same object, but that it reads nothing in the interim.
    pub fn without_interim_reads(&self) -> Self {
        Self { in_part: self.in_part.clone().filter(|it| !it.is_interim), ..self.clone() }
    }

    /// Whether it has lines, or can read any of them.
    pub fn has_all_lines(&self) -> bool {
        self.outline().has_lines() && self.shortfall.is_none()
    }

    /// Whether asking it for an address may take a read of the debug info, or a build.
    #[inline]
    pub fn is_in_part(&self) -> bool {
        self.in_part.as_ref().is_some_and(|in_part| !in_part.has_ended())
    }

    #[inline]
    pub(crate) fn has_outline(&self) -> bool {
        self.in_part.is_some()
    }

    /// Builds the index of a file that is being read in part.
    #[inline]
    pub fn finish(&self) -> &Self {
        let Some(in_part) = &self.in_part else { return self };
        if !in_part.has_ended() && !in_part.is_interim {
            in_part.finish(|whole| self.name_cache.add_index(whole.file.bytes()));
        }
        in_part.built().unwrap_or(self)
    }

    /// The object.
    #[inline]
    pub fn object(&self) -> Object<'_> {
        self.finish().outline()
    }

    /// The object, if that takes no build, and else its outline.
    #[inline]
    pub fn outline_or_built(&self) -> Object<'_> {
        self.in_part.as_ref().and_then(|it| it.built()).unwrap_or(self).outline()
    }

    /// Whether functions were folded at `address`.
    pub(crate) fn may_have_twins_at(&self, address: u64) -> bool {
        self.object_at(address).symbol(address).is_ok_and(|it| it.is_some_and(|it| it.is_folded))
    }

    /// An object that is good for `address`.
    #[inline]
    pub fn object_at(&self, address: u64) -> Object<'_> {
        let piece = self.in_part.as_ref().filter(|it| !it.has_ended()).and_then(|it| it.piece_at(address));
        piece.map_or_else(|| self.object(), |piece| piece.index().main_object())
    }

    /// The object, for all but its functions and lines.
    #[inline]
    pub fn outline(&self) -> Object<'_> {
        let index = self.file.index();
        index.object(self.position).unwrap_or_else(|| index.main_object())
    }

    /// The whole index.
    pub fn file(&self) -> &MappedIndex {
        &self.finish().file
    }

    /// The index that [`outline`](Self::outline) is of.
    pub fn outline_file(&self) -> &MappedIndex {
        &self.file
    }

    /// Every object of the index.
    pub fn siblings(&self) -> impl Iterator<Item = Self> {
        (0..self.file.index().objects().len()).map(|position| self.sibling(position))
    }

    fn sibling(&self, position: usize) -> Self {
        Self {
            file: self.file.clone(),
            name_cache: self.name_cache.clone(),
            position,
            moved: None,
            file_name: None,
            shortfall: None,
            in_part: self.in_part.clone(),
        }
    }

    /// In a bundle, the kernel.
    pub fn first_sibling(&self) -> Self {
        self.sibling(0)
    }

    /// The object of the same index that has this build ID.
    pub fn sibling_with_id(&self, id: &BuildId) -> Option<Self> {
        let position =
            self.file.index().objects().position(|object| object.build_id() == Ok(id.as_bytes()))?;
        Some(self.sibling(position))
    }

    /// The object's build ID.
    pub fn build_id(&self) -> Option<BuildId> {
        BuildId::new(self.outline().build_id().ok()?)
    }

    /// Checks every byte of the index against its checksums.
    pub fn verify(&self) -> Result<(), symidx_reader::Error> {
        self.file().verify()
    }

    #[inline]
    pub(crate) fn name_cache(&self) -> &Arc<NameCache> {
        &self.name_cache
    }

    /// Its position among the index's objects.
    pub fn position(&self) -> usize {
        self.position
    }

    /// Whether it is its index's first object.
    pub fn is_first(&self) -> bool {
        self.position == 0
    }

    /// The same object, for a file with these segments.
    pub fn with_segments(self, segments: &[Segment]) -> Self {
        let is_recorded = self.outline().segments().eq(segments.iter().copied());
        Self { moved: (!is_recorded).then(|| segments.into()), ..self }
    }

    /// The same object, for the file at `path`, whose name it goes by unless it has one.
    pub fn of_file(self, path: &Path) -> Self {
        let file_name = path.file_name().filter(|_| self.name().is_empty());
        Self { file_name: file_name.map(|name| Arc::new(name.to_string_lossy().into())), ..self }
    }

    /// The same object, marked as lacking its lines.
    pub fn with_shortfall(self, shortfall: Shortfall) -> Self {
        Self { shortfall: Some(Arc::new(shortfall)), ..self }
    }

    /// Why it lacks lines that its file has.
    #[inline]
    pub fn shortfall(&self) -> Option<&Shortfall> {
        self.shortfall.as_deref()
    }

    /// The load segments of the file that it was opened for.
    pub fn segments(&self) -> Vec<Segment> {
        self.moved.as_deref().map_or_else(|| self.outline().segments().collect(), Vec::from)
    }

    /// Where the byte at `offset` in the file that it was opened for is linked.
    ///
    /// The object's own method goes by the file that was indexed, whose code patchelf may since have moved.
    #[inline]
    pub fn address_of_file_offset(&self, offset: u64) -> Option<u64> {
        match &self.moved {
            None => self.outline().address_of_file_offset(offset),
            Some(segments) => segments.iter().find_map(|segment| segment.address_of(offset)),
        }
    }

    /// Whether nothing could be gained by building it again.
    pub fn is_complete(&self) -> bool {
        let object = self.outline();
        self.has_all_lines()
            && !object.is_incomplete()
            && (object.is_relocatable() || object.segments().next().is_some())
    }

    /// Whether it may be of saved kallsyms, whose addresses are those of one boot.
    pub fn may_reveal_slide(&self) -> bool {
        /// Where x86-64 links `_stext`.
        const UNMOVED: u64 = 0xffff_ffff_8100_0000;
        let index = self.file.index();
        let list = index.main_object();
        let is_unmoved = index.objects().len() == 1
            && list.symbols_named(b"_stext").flatten().any(|symbol| symbol.start == UNMOVED);
        let is_high = || list.symbols().flatten().last().is_some_and(|symbol| symbol.start >> 63 == 1);
        list.machine() == 0 && !is_unmoved && (list.is_kernel() || index.objects().len() > 1 || is_high())
    }

    /// The object's name.
    pub fn name(&self) -> String {
        let recorded = || self.outline().name().map(|name| name.to_string()).unwrap_or_default();
        self.file_name.as_deref().cloned().unwrap_or_else(recorded)
    }
}
