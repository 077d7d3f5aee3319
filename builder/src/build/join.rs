//! Gives the index of a debug file what only its program has: the stubs of its PLT, and its name.

use super::threads;
use crate::encode::{Encoder, REVISION};
use crate::model::{AllocatedSection, Object, Symbols, WalkerData};
use crate::options::Options;
use crate::read::index::{add_symbols, code};
use symidx_format::container::{Container, Kind};
use symidx_format::records::{self, object_flags};
use symidx_reader::Index;

/// The first of two indexes of one build, with the second's name, and its symbols where the first has none.
///
/// The result has no segments, unwind rows or types. `None` unless the first is of a debug file alone, and the second
/// of its program.
pub fn join(of_debug_file: &[u8], of_program: &[u8], threads: usize) -> Option<Vec<u8>> {
    let (index, other) = (Index::parse(of_debug_file).ok()?, Index::parse(of_program).ok()?);
    let (own, program) = (index.main_object(), other.main_object());
    let code_of = |object: symidx_reader::Object<'_>| {
        Vec::from_iter(object.sections().flatten().filter(|it| it.executable).map(|it| (it.address, it.size)))
    };
    let is_pair = own.has_lines() && own.segments().next().is_none() && program.segments().next().is_some();
    let is_plain = index.objects().len() == 1 && !own.is_kernel() && !own.is_slim() && own.calls().is_none();
    // The result is marked as this revision's work.
    (is_pair && is_plain && index.builder_revision() == REVISION && code_of(own) == code_of(program))
        .then_some(())?;

    let mut symbols = Symbols::default();
    add_symbols(own, |_| true, &mut symbols)?;
    add_symbols(program, |address| matches!(own.symbol(address), Ok(None)), &mut symbols)?;
    let section = |it: symidx_reader::Section<'_>| AllocatedSection {
        name: it.name.bytes().collect(),
        address: it.address,
        size: it.size,
        alignment: it.alignment,
        flags: it.flags.into(),
    };
    let record: &records::Object =
        records::parse(Container::parse(of_debug_file).ok()?.section(Kind::OBJECTS))?.first()?;
    let object = Object {
        name: program.name().ok()?.bytes().collect(),
        build_id: own.build_id().ok()?.into(),
        debug_digest: own.debug_digest(),
        machine: own.machine(),
        flags: record.flags.get() & !(object_flags::UNWIND_ROWS | object_flags::TYPES),
        sections: own.sections().map(|it| it.map(section)).collect::<Result<_, _>>().ok()?,
        symbols,
        code: code(own)?,
        ..Object::default()
    };
    let encoder = Encoder::new(&Options { first_use: index.is_made_on_first_use(), ..Options::default() });
    threads::run(Some(threads), || encoder.finish_with(object, &WalkerData::default()).ok())
}
