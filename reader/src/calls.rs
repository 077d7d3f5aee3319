//! Which function a call leads to. Damage here reads as a call that is unknown.

use crate::frames::{BlockBytes, Fallback};
use crate::{Frames, Object, Text};
use core::ops::Range;
use symidx_format::calls::{self, PAGE_BITS, Target};
use symidx_format::container::Kind;
use symidx_format::records::{self, Span};
use symidx_format::table::Table;

/// An object's calls: all that tell something about a stack, or else only those to folded functions.
#[derive(Clone, Copy, Debug)]
pub struct Calls<'a> {
    object: Object<'a>,
    record: &'a calls::Object,
    bytes: &'a [u8],
}

/// What a call leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Callee<'a> {
    /// A function of another file, by its name.
    Import(Text<'a>),
    /// The function at this address. If several were folded there, it may be known which.
    Own(u64, Option<Twin>),
}

/// One of several functions that have the same code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Twin(u32);

/// A source file whose lines and inlined functions have known starts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MarkedFile<'a> {
    /// Its path, which is empty for functions whose file is unknown.
    pub path: Text<'a>,
    /// Its functions, for [`Calls::marked_function`].
    pub functions: Range<u32>,
    /// Its marks, deflated.
    pub stream: &'a [u8],
}

impl<'a> Object<'a> {
    /// Its calls, if it has any.
    #[inline]
    pub fn calls(&self) -> Option<Calls<'a>> {
        let (records, bytes) = self.index.calls.filter(|_| self.has_calls() || self.has_twins())?;
        Some(Calls { object: *self, record: records.get(self.position())?, bytes })
    }
}

pub(crate) fn sections<'a>(section: impl Fn(Kind) -> &'a [u8]) -> Option<(&'a [calls::Object], &'a [u8])> {
    let records = records::parse(section(Kind::CALL_OBJECTS)).filter(|it| !it.is_empty())?;
    Some((records, section(Kind::CALLS)))
}

/// From `column` of the row before `row`, or from 0, up to that of `row`.
fn rows_up_to<const N: usize>(table: &Table<'_, N>, row: u32, column: usize) -> Option<Range<u32>> {
    let end = |row| table.get(row)?.get(column).copied();
    Some(row.checked_sub(1).map_or(Some(0), end)?..end(row)?)
}

impl<'a> Calls<'a> {
    #[inline]
    fn table<const N: usize>(&self, span: Span) -> Option<Table<'a, N>> {
        Table::parse(span.of(self.bytes)?)
    }

    /// What the addresses of marks count from.
    pub fn base(&self) -> u64 {
        self.record.base.get()
    }

    fn offset_of(&self, address: u64) -> Option<u32> {
        address.checked_sub(self.base())?.try_into().ok()
    }

    fn address_of_node(&self, node: u32) -> Option<u64> {
        let [offset, ..] = calls::Nodes::get(&self.table(self.record.nodes)?, node)?;
        Some(self.base().wrapping_add(offset.into()))
    }

    fn node_at(&self, address: u64) -> Option<u32> {
        let (nodes, offset): (calls::Nodes<'_>, _) =
            (self.table(self.record.nodes)?, self.offset_of(address)?);
        Some(nodes.partition_point(0..nodes.len(), |row| row[0] < offset))
            .filter(|&node| nodes.get(node).is_some_and(|row| row[0] == offset))
    }

    fn twin_row(&self, twin: Twin) -> Option<[u32; 5]> {
        self.table(self.record.twins)?.get(twin.0)
    }

    fn callee(&self, target: u32) -> Option<Callee<'a>> {
        Some(match Target::of(target) {
            Target::Import(row) => {
                let [head, offset, length] = calls::Imports::get(&self.table(self.record.imports)?, row)?;
                Callee::Import(self.object.index.text_of(head, offset, length)?)
            }
            Target::Node(node) => Callee::Own(self.address_of_node(node)?, None),
            Target::Twin(twin) => {
                Callee::Own(self.address_of_node(self.twin_row(Twin(twin))?[0])?, Some(Twin(twin)))
            }
        })
    }

    /// What the call leads to whose last byte is at `address`.
    #[inline]
    pub fn callee_at(&self, address: u64) -> Option<Callee<'a>> {
        let offset = self.offset_of(address)?;
        let pages: calls::Pages<'_> = self.table(self.record.pages)?;
        let rows = rows_up_to(&pages, (offset >> PAGE_BITS) + 1, 0).filter(|it| !it.is_empty())?;
        let (sites, within): (calls::Sites<'_>, _) =
            (self.table(self.record.sites)?, offset % (1 << PAGE_BITS));
        let row = Some(sites.partition_point(rows.clone(), |row| row[0] < within))
            .filter(|row| rows.contains(row))?;
        self.callee(sites.get(row).filter(|row| row[0] == within)?[1])
    }

    /// The tail calls of the function that starts at `address`, each with an address in its jump. `None` unless all are
    /// known. The function must be one that a [`Callee`] names, or be exported.
    pub fn tail_calls(
        &self,
        address: u64,
    ) -> Option<impl Iterator<Item = Option<(u64, Callee<'a>)>> + use<'a>> {
        let (nodes, table): (calls::Nodes<'_>, calls::TailCalls<'_>) =
            (self.table(self.record.nodes)?, self.table(self.record.tail_calls)?);
        let rows = match self.node_at(address) {
            Some(node) => rows_up_to(&nodes, node, 1)
                .filter(|it| it.end <= table.len() && nodes.get(node).is_some_and(|row| row[2] == 0))?,
            None => self.object.has_calls().then_some(0..0)?,
        };
        let calls = *self;
        Some(rows.map(move |row| {
            let [offset, target] = table.get(row)?;
            Some((calls.base().wrapping_add(offset.into()), calls.callee(target)?))
        }))
    }

    /// Where the function starts that has a part, such as a cold one, which starts at `address`.
    pub fn entry_of_part(&self, address: u64) -> Option<u64> {
        let (parts, offset): (calls::Parts<'_>, _) =
            (self.table(self.record.parts)?, self.offset_of(address)?);
        let [_, node] = parts
            .get(parts.partition_point(0..parts.len(), |row| row[0] < offset))
            .filter(|row| row[0] == offset)?;
        self.address_of_node(node)
    }

    /// The twin at `address` that has this name.
    pub fn twin_named(&self, address: u64, name: Text<'_>) -> Option<Twin> {
        let (twins, node): (calls::Twins<'_>, _) = (self.table(self.record.twins)?, self.node_at(address)?);
        let rows = twins.partition_point(0..twins.len(), |row| row[0] < node)
            ..twins.partition_point(0..twins.len(), |row| row[0] <= node);
        rows.map(Twin).find(|&twin| self.twin_name(twin) == Some(name))
    }

    /// The name of a twin's symbol.
    pub fn twin_name(&self, twin: Twin) -> Option<Text<'a>> {
        let [_, head, offset, length, _] = self.twin_row(twin)?;
        self.object.index.text_of(head, offset, length)
    }

    /// As [`Object::frames`], for an address in the code of `twin`.
    pub fn twin_frames(&self, twin: Twin, address: u64) -> Frames<'a> {
        let own = || {
            let [node, .., start] = self.twin_row(twin)?;
            Some(address.wrapping_sub(self.address_of_node(node)?).wrapping_add(start.checked_sub(1)?.into()))
        };
        let Some(own) = own() else { return self.object.frames(address) };
        let window = self.object.window_in(self.record.twin_regions, own);
        let frames = self
            .object
            .frames_in(window.map_or_else(BlockBytes::default, |it| self.object.block_bytes(it)), own);
        Frames {
            fallback: if frames.site.scope == 0 { Fallback::CorruptBlock } else { Fallback::Nothing },
            ..frames
        }
    }

    /// Every file that has marks. `None` stands for a damaged one.
    pub fn marked_files(&self) -> impl Iterator<Item = Option<MarkedFile<'a>>> + use<'a> {
        let (calls, files): (_, Option<calls::MarkedFiles<'_>>) =
            (*self, self.table(self.record.marked_files));
        (0..files.map_or(1, |it| it.len())).map(move |row| {
            let (files, index) = (files?, calls.object.index);
            let [offset, length] = index.files.get(files.get(row)?[0])?;
            let stream = rows_up_to(&files, row, 2)?;
            let count = calls.table::<1>(calls.record.marked_functions)?.len();
            Some(MarkedFile {
                path: index.text_of(0, offset, length)?,
                functions: rows_up_to(&files, row, 1).filter(|it| it.end <= count)?,
                stream: calls
                    .record
                    .marks
                    .of(calls.bytes)?
                    .get(stream.start as usize..stream.end as usize)?,
            })
        })
    }

    /// The name of one of a [`MarkedFile`]'s functions.
    #[inline]
    pub fn marked_function(&self, function: u32) -> Option<Text<'a>> {
        let [row] = calls::MarkedFunctions::get(&self.table(self.record.marked_functions)?, function)?;
        let [head, offset, length, ..] = self.object.index.functions.get(row)?;
        self.object.index.text_of(head, offset, length)
    }
}
