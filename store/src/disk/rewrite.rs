//! The small changes that a finished index may undergo before it is filed.

use super::candidates::fullness_of_answers;
use std::borrow::Cow;
use std::collections::BTreeMap;
use symidx_format::container::{self, Container, Kind, Section};
use symidx_format::records::{self, Provenance, Span, TextRef, object_flags};
use symidx_format::{types, unwind};
use symidx_model::{Indexed, Segment};
use symidx_reader::{Text, TypeLayout};
use zerocopy::IntoBytes;

/// The fuller of two indexes of one build, with the segments, unwind rows and types that only the other has.
/// `None` if that is `old` as it is.
pub(crate) fn merged(old: &Indexed, new: Indexed) -> Option<Indexed> {
    let is_new_fuller = fullness_of_answers(&new) >= fullness_of_answers(old);
    let (fuller, other) = if is_new_fuller { (&new, old) } else { (old, &new) };
    let complete = || {
        let mut draft = Draft::of(fuller)?;
        let donor = Draft::of(other).filter(|_| fuller.is_first() && other.is_first())?;
        draft.take_segments(&donor);
        draft.take_unwind_rows(&donor);
        draft.take_types(&donor)?;
        draft.finish(&[fuller, other])
    };
    complete().or(is_new_fuller.then_some(new))
}

/// A sound index as somebody chose it: no longer made on first use, so that it is kept, and with the
/// name and the segments of the file that it was opened for.
pub(crate) fn as_added(indexed: Indexed) -> Indexed {
    let index = indexed.file().index();
    let has_moved = !indexed.object().segments().eq(indexed.segments());
    let name = Some(indexed.name())
        .filter(|name| !name.is_empty() && indexed.object().name().is_ok_and(|it| it.is_empty()));
    if index.objects().len() > 1 || !(has_moved || name.is_some() || index.is_made_on_first_use()) {
        return indexed;
    }
    let rewrite = || {
        let mut draft = Draft::of(&indexed)?;
        draft.set_segments(&indexed.segments());
        name.iter().for_each(|name| draft.set_name(name));
        let old = draft.section(Kind::PROVENANCE);
        let mut provenance = Provenance::parse(old);
        provenance.flags = (provenance.flags.get() & !Provenance::FIRST_USE).into();
        let rest = old.get(size_of::<Provenance>()..).unwrap_or_default();
        draft.set(Kind::PROVENANCE, [provenance.as_bytes(), rest].concat());
        draft.finish(&[&indexed])
    };
    rewrite().unwrap_or(indexed)
}

/// An index whose first object is being changed.
struct Draft<'a> {
    indexed: &'a Indexed,
    /// Each with whether it is required.
    sections: Vec<(Kind, bool, Cow<'a, [u8]>)>,
    objects: Vec<records::Object>,
}

impl<'a> Draft<'a> {
    fn of(indexed: &'a Indexed) -> Option<Self> {
        let container = Container::parse(indexed.file().bytes()).ok()?;
        let sections = container.sections().map(|it| (it.kind, it.required, it.bytes.into())).collect();
        Some(Self { indexed, sections, objects: records::parse(container.section(Kind::OBJECTS))?.to_vec() })
    }

    fn section(&self, kind: Kind) -> &[u8] {
        self.sections.iter().find(|section| section.0 == kind).map_or(&[], |section| &section.2)
    }

    fn set(&mut self, kind: Kind, bytes: Vec<u8>) {
        match self.sections.iter_mut().find(|section| section.0 == kind) {
            Some(section) => section.2 = bytes.into(),
            None if bytes.is_empty() => {}
            None => self.sections.push((kind, false, bytes.into())),
        }
    }

    /// Sets a section that has a record for each object: `first`, and then zeros.
    fn set_for_first(&mut self, kind: Kind, first: &[u8], flag: u32) {
        let mut bytes = first.to_vec();
        bytes.resize(first.len() * self.objects.len(), 0);
        self.set(kind, bytes);
        self.objects[0].flags = (self.objects[0].flags.get() | flag).into();
    }

    fn set_name(&mut self, name: &str) {
        let strings = self.section(Kind::STRINGS);
        let (offset, strings) = (strings.len() as u32, [strings, name.as_bytes()].concat());
        self.objects[0].name =
            TextRef { head: 0.into(), offset: offset.into(), length: (name.len() as u32).into() };
        self.set(Kind::STRINGS, strings);
    }

    fn set_segments(&mut self, segments: &[Segment]) {
        let record = |segment: &Segment| records::Segment {
            address: segment.address.into(),
            memory_size: segment.memory_size.into(),
            file_offset: segment.file_offset.into(),
            file_size: segment.file_size.into(),
            flags: segment.flags.into(),
        };
        self.objects[0].segments = Span { first: 0.into(), count: (segments.len() as u32).into() };
        self.set(Kind::SEGMENTS, segments.iter().map(record).collect::<Vec<_>>().as_bytes().into());
    }

    fn take_segments(&mut self, donor: &Self) {
        let segments = Vec::from_iter(donor.indexed.object().segments());
        if self.section(Kind::SEGMENTS).is_empty() && !segments.is_empty() {
            self.set_segments(&segments);
            self.set(Kind::CODE_SAMPLES, donor.section(Kind::CODE_SAMPLES).into());
        }
    }

    fn take_unwind_rows(&mut self, donor: &Self) {
        let first = donor.section(Kind::UNWIND_OBJECTS).get(..size_of::<unwind::Object>());
        if let Some(first) = first.filter(|_| self.section(Kind::UNWIND_OBJECTS).is_empty()) {
            self.set_for_first(Kind::UNWIND_OBJECTS, first, object_flags::UNWIND_ROWS);
            for kind in [Kind::UNWIND_PAGES, Kind::UNWIND_RUNS, Kind::UNWIND_RULES] {
                self.set(kind, donor.section(kind).into());
            }
        }
    }

    /// Only a lone object is built with types, so no other has any to lose.
    fn take_types(&mut self, donor: &Self) -> Option<()> {
        let by_name = |indexed: &'a Indexed| -> Option<BTreeMap<Vec<u8>, TypeLayout<'a>>> {
            indexed
                .object()
                .type_layouts()
                .map(|it| it.ok().map(|it| (it.name.bytes().collect(), it)))
                .collect()
        };
        let mut layouts = by_name(donor.indexed)?;
        let own = by_name(self.indexed)?;
        if layouts.keys().all(|name| own.contains_key(name)) {
            return Some(());
        }
        layouts.extend(own);
        let mut strings = self.section(Kind::STRINGS).to_vec();
        let mut text = |text: Text<'_>| {
            let offset = strings.len() as u32;
            text.append_to(&mut strings);
            TextRef { head: 0.into(), offset: offset.into(), length: (text.len() as u32).into() }
        };
        let mut records = Vec::new();
        let mut fields = Vec::new();
        for layout in layouts.into_values() {
            let first = fields.len() as u32;
            for field in layout.fields() {
                let field = field.ok()?;
                fields.push(types::Field {
                    name: text(field.name),
                    type_name: text(field.type_name),
                    bit_offset: field.bit_offset.unwrap_or(field.offset * 8).into(),
                    size: field.size.unwrap_or(types::UNKNOWN_SIZE).into(),
                    bit_size: field.bit_size.unwrap_or(0).into(),
                });
            }
            records.push(types::Type {
                name: text(layout.name),
                kind: (layout.kind as u32).into(),
                size: layout.size.into(),
                fields: Span { first: first.into(), count: (fields.len() as u32 - first).into() },
            });
        }
        let span = Span { first: 0.into(), count: (records.len() as u32).into() };
        self.set_for_first(Kind::TYPE_OBJECTS, span.as_bytes(), object_flags::TYPES);
        self.set(Kind::TYPES, records.as_bytes().into());
        self.set(Kind::TYPE_FIELDS, fields.as_bytes().into());
        self.set(Kind::STRINGS, strings);
        Some(())
    }

    /// `None` if nothing has changed. Fresh checksums must not bless damaged bytes, so its `sources` are checked.
    fn finish(mut self, sources: &[&Indexed]) -> Option<Indexed> {
        let has_changed = self.sections.iter().any(|section| matches!(section.2, Cow::Owned(_)));
        (has_changed && sources.iter().all(|source| source.verify().is_ok())).then_some(())?;
        self.set(Kind::OBJECTS, self.objects.as_bytes().into());
        let sections = self.sections.iter().map(|(kind, required, bytes)| Section {
            kind: *kind,
            required: *required,
            bytes,
        });
        Indexed::from_bytes(&container::write(&sections.collect::<Vec<_>>())).ok()
    }
}
