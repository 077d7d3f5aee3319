use crate::text::Pieces;
use crate::{Error, Frame, Frames, Object, Part, Symbol, Text};
use symidx_format::container::{Container, Kind};
use symidx_format::records::{self, Provenance, TextRef};
use symidx_format::{symbols, table};

/// An index: one or more [`Object`]s that share their strings.
///
/// The lookups here are those of the first object, which is the only one in a
/// user program's index and vmlinux in a kernel bundle.
#[derive(Clone)]
pub struct Index<'a> {
    pub(crate) first: &'a records::Object,
    pub(crate) objects: &'a [records::Object],
    pub(crate) build_ids: &'a [u8],
    pub(crate) segments: &'a [records::Segment],
    pub(crate) sections: &'a [records::Section],
    pub(crate) regions: &'a [records::Region],
    pub(crate) windows: &'a [records::Window],
    pub(crate) blocks: &'a [u8],
    pub(crate) functions: table::Functions<'a>,
    pub(crate) files: table::Files<'a>,
    pub(crate) heads: table::Heads<'a>,
    pub(crate) strings: &'a [u8],
    pub(crate) symbol_pages: &'a [symbols::Page],
    pub(crate) symbols: &'a [u8],
    pub(crate) name_order: table::NameOrder<'a>,
    pub(crate) unwind: Option<crate::unwind::Sections<'a>>,
    pub(crate) calls: Option<(&'a [symidx_format::calls::Object], &'a [u8])>,
    /// For sections that are read too seldom to be worth finding at every opening.
    pub(crate) container: Container<'a>,
}

impl<'a> Index<'a> {
    /// Opens an index in constant time. Checksums are not checked: damage shows
    /// as an error or a wrong answer later, never as a panic.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let container = Container::parse(bytes)?;
        let section = |kind| container.section(kind);
        let corrupt = Error::Corrupt;
        let objects: &[records::Object] = records::parse(section(Kind::OBJECTS)).unwrap_or_default();
        Ok(Self {
            first: objects.first().ok_or(corrupt(Part::Objects))?,
            objects,
            build_ids: section(Kind::BUILD_IDS),
            segments: records::parse(section(Kind::SEGMENTS)).ok_or(corrupt(Part::Objects))?,
            sections: records::parse(section(Kind::SECTIONS)).ok_or(corrupt(Part::Objects))?,
            regions: records::parse(section(Kind::REGIONS)).ok_or(corrupt(Part::Rows))?,
            windows: records::parse(section(Kind::WINDOWS)).ok_or(corrupt(Part::Rows))?,
            blocks: section(Kind::BLOCKS),
            functions: table::Table::parse(section(Kind::FUNCTIONS)).ok_or(corrupt(Part::Functions))?,
            files: table::Table::parse(section(Kind::FILES)).ok_or(corrupt(Part::Files))?,
            heads: table::Table::parse(section(Kind::HEADS)).ok_or(corrupt(Part::Strings))?,
            strings: section(Kind::STRINGS),
            symbol_pages: records::parse(section(Kind::SYMBOL_PAGES)).ok_or(corrupt(Part::Symbols))?,
            symbols: section(Kind::SYMBOLS),
            name_order: table::Table::parse(section(Kind::NAME_ORDER)).ok_or(corrupt(Part::Symbols))?,
            unwind: crate::unwind::Sections::parse(&container),
            calls: crate::calls::sections(section),
            container,
        })
    }

    /// The first object.
    #[inline]
    pub fn main_object(&self) -> Object<'_> {
        Object { index: self, record: self.first }
    }

    /// Every object, in order.
    pub fn objects(&self) -> impl ExactSizeIterator<Item = Object<'_>> {
        self.objects.iter().map(|record| Object { index: self, record })
    }

    /// The object at this position in [`objects`](Self::objects).
    #[inline]
    pub fn object(&self, position: usize) -> Option<Object<'_>> {
        self.objects.get(position).map(|record| Object { index: self, record })
    }

    /// The revision of the builder that made it, which rises when a fix changes answers. Release 1.0's is 0.
    pub fn builder_revision(&self) -> u32 {
        self.provenance().builder_revision.get()
    }

    /// Whether a lookup made it because it found no index, so that nobody chose how it was built.
    ///
    /// Release 1.0 did not record this, so for its indexes the answer is `false`.
    pub fn is_made_on_first_use(&self) -> bool {
        self.provenance().flags.get() & Provenance::FIRST_USE != 0
    }

    pub(crate) fn provenance(&self) -> Provenance {
        Provenance::parse(self.container.section(Kind::PROVENANCE))
    }

    /// [`Object::frames`] of the first object.
    #[inline]
    pub fn frames(&self, address: u64) -> Frames<'_> {
        self.main_object().frames(address)
    }

    /// [`Object::frames_batch`] of the first object.
    #[inline]
    pub fn frames_batch<'i>(&'i self, addresses: &[u64], visit: impl FnMut(usize, Result<Frame<'i>, Error>)) {
        self.main_object().frames_batch(addresses, visit);
    }

    /// [`Object::symbol`] of the first object.
    pub fn symbol(&self, address: u64) -> Result<Option<Symbol<'_>>, Error> {
        self.main_object().symbol(address)
    }

    /// [`Object::address_of_file_offset`] of the first object.
    pub fn address_of_file_offset(&self, offset: u64) -> Option<u64> {
        self.main_object().address_of_file_offset(offset)
    }

    #[inline(always)]
    pub(crate) fn text_of(&self, head: u32, offset: u32, length: u32) -> Option<Text<'a>> {
        Pieces::new(self.heads.get(head)?, [offset, length]).of(self.strings)
    }

    #[inline]
    pub(crate) fn text(&self, text: TextRef) -> Result<Text<'a>, Error> {
        self.text_of(text.head.get(), text.offset.get(), text.length.get())
            .ok_or(Error::Corrupt(Part::Strings))
    }
}

impl core::fmt::Debug for Index<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Index").field("objects", &self.objects.len()).finish_non_exhaustive()
    }
}
