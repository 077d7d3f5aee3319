//! The small changes that a finished index may undergo before it is filed.

use super::candidates::fullness;
use symidx_format::container::{self, Container, Kind, Section};
use symidx_format::records::{self, Object, Provenance, Span};
use symidx_model::{Indexed, Segment};
use zerocopy::IntoBytes;

/// The fuller of two indexes of one build, with the other's segments if it has none.
/// `None` if that is `old` as it is.
pub(crate) fn better_of(old: &Indexed, new: Indexed) -> Option<Indexed> {
    let is_new_fuller = fullness(&new) >= fullness(old);
    let (fuller, other) = if is_new_fuller { (&new, old) } else { (old, &new) };
    let completed = with_segments_of(fuller.file().bytes(), other.file().bytes());
    let completed = completed.and_then(|bytes| Indexed::from_bytes(&bytes).ok());
    completed.or(is_new_fuller.then_some(new))
}

/// A sound index as somebody chose it: no longer made on first use, so that it is kept, and with the
/// segments of the file that it was opened for.
pub(crate) fn as_added(indexed: Indexed) -> Indexed {
    let index = indexed.file().index();
    let has_moved = !indexed.object().segments().eq(indexed.segments());
    if index.objects().len() > 1 || !(has_moved || index.is_made_on_first_use()) {
        return indexed;
    }
    rewritten(&indexed).and_then(|bytes| Indexed::from_bytes(&bytes).ok()).unwrap_or(indexed)
}

fn rewritten(indexed: &Indexed) -> Option<Vec<u8>> {
    // Fresh checksums must not bless damaged bytes.
    indexed.verify().ok()?;
    let container = Container::parse(indexed.file().bytes()).ok()?;
    let record = |segment: &Segment| records::Segment {
        address: segment.address.into(),
        memory_size: segment.memory_size.into(),
        file_offset: segment.file_offset.into(),
        file_size: segment.file_size.into(),
        flags: segment.flags.into(),
    };
    let segments: Vec<_> = indexed.segments().iter().map(record).collect();
    let mut object = *records::parse::<records::Object>(container.section(Kind::OBJECTS))?.first()?;
    object.segments = Span { first: 0.into(), count: (segments.len() as u32).into() };

    let old = container.section(Kind::PROVENANCE);
    let mut provenance = Provenance::parse(old);
    provenance.flags = (provenance.flags.get() & !Provenance::FIRST_USE).into();
    let provenance = [provenance.as_bytes(), old.get(size_of::<Provenance>()..).unwrap_or_default()].concat();

    let sections = container.sections().map(|section| match section.kind {
        Kind::OBJECTS => Section { bytes: object.as_bytes(), ..section },
        Kind::SEGMENTS => Section { bytes: segments.as_bytes(), ..section },
        Kind::PROVENANCE => Section { bytes: &provenance, ..section },
        _ => section,
    });
    Some(container::write(&sections.collect::<Vec<_>>()))
}

/// `index`, with the load segments and code samples of `donor`, an index of the same build.
///
/// `None` unless `index` has no segments and the donor's first object has some.
fn with_segments_of(index: &[u8], donor: &[u8]) -> Option<Vec<u8>> {
    let index = Container::parse(index).ok()?;
    let donor = Container::parse(donor).ok()?;
    let span = records::parse::<Object>(donor.section(Kind::OBJECTS))?.first()?.segments;
    let segments = span.of(records::parse::<records::Segment>(donor.section(Kind::SEGMENTS))?)?;
    // Rewriting gives fresh checksums, which must not bless damaged bytes.
    if segments.is_empty() || !index.section(Kind::SEGMENTS).is_empty() || index.verify().is_err() {
        return None;
    }
    let mut objects = records::parse::<Object>(index.section(Kind::OBJECTS))?.to_vec();
    objects.first_mut()?.segments = Span { first: 0.into(), count: span.count };
    let sections = index.sections().map(|section| match section.kind {
        Kind::OBJECTS => Section { bytes: objects.as_bytes(), ..section },
        Kind::SEGMENTS => Section { bytes: segments.as_bytes(), ..section },
        _ => section,
    });
    let samples = donor.sections().filter(|section| section.kind == Kind::CODE_SAMPLES);
    Some(container::write(&sections.chain(samples).collect::<Vec<_>>()))
}
