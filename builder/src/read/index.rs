//! Reads an index's own symbols, functions and lines back into the model.

use crate::model::{Binding, Code, Folding, Function, Location, NO_SCOPE, Row, Symbol, Symbols};
use foldhash::HashMap;
use symidx_format::limits::MAX_DEPTH;
use symidx_reader::{Frame, Object, Text};

/// Adds those of `object`'s symbols that are `wanted`. `None` if it is damaged.
pub fn add_symbols(object: Object<'_>, is_wanted: impl Fn(u64) -> bool, symbols: &mut Symbols) -> Option<()> {
    for symbol in object.symbols() {
        let Some(symbol) = Some(symbol.ok()?).filter(|symbol| is_wanted(symbol.start)) else { continue };
        let is_twin = || object.twins_at(symbol.start).flatten().any(|twin| twin.name == symbol.name);
        symbols.list.push(Symbol {
            name: symbols.names.push(&Vec::from_iter(symbol.name.bytes())),
            address: symbol.start,
            extent: symbol.extent,
            is_sized: symbol.size != 0,
            is_code: symbol.is_code,
            binding: match symbol.binding {
                symidx_reader::Binding::Local => Binding::Local,
                symidx_reader::Binding::Weak => Binding::Weak,
                _ => Binding::Global,
            },
            folding: match symbol.is_folded {
                false => Folding::None,
                true if is_twin() => Folding::Twin,
                true => Folding::Alias,
            },
        });
    }
    symbols.list.sort_by_key(|symbol| symbol.address);
    Some(())
}

/// `None` if it is damaged.
pub fn code(object: Object<'_>) -> Option<Code> {
    let (mut code, mut functions) = (Code::default(), HashMap::default());
    // A text is known by where it is, which spares hashing a long name for each row.
    let (mut names, mut scopes) = (HashMap::default(), HashMap::default());
    let mut name = |code: &mut Code, text: Option<Text<'_>>| {
        let mut parts = text.iter().flat_map(|text| text.parts()).map(|part| (part.as_ptr(), part.len()));
        let place = [parts.next(), parts.next(), parts.next()];
        *names
            .entry(place)
            .or_insert_with(|| code.names.intern(&Vec::from_iter(text.iter().flat_map(Text::bytes))))
    };
    let mut frames = Vec::<Frame<'_>>::new();
    for row in object.rows() {
        let row = row.ok()?;
        frames.clear();
        row.frames.take(MAX_DEPTH + 1).try_for_each(|frame| frame.map(|frame| frames.push(frame))).ok()?;
        let (mut scope, mut location) = (NO_SCOPE, Location::default());
        for frame in frames.iter().rev() {
            let function =
                Function { name: name(&mut code, frame.function), start_line: frame.start_line.unwrap_or(0) };
            let function = *functions.entry(function).or_insert_with(|| {
                code.functions.push(function);
                code.functions.len() as u32 - 1
            });
            let call = (function, scope, location.file, location.line, location.column);
            scope = *scopes.entry(call).or_insert_with(|| code.add_scope(function, scope, location));
            let (line, column) = (frame.line.unwrap_or(0), frame.column.unwrap_or(0) as u16);
            location = Location { file: name(&mut code, frame.file), line, column };
        }
        let is_in_order = code.rows.last().is_none_or(|last| last.end <= row.range.start);
        (is_in_order && scope != NO_SCOPE && !row.range.is_empty()).then_some(())?;
        code.add_row(Row { start: row.range.start, end: row.range.end, scope, location });
    }
    Some(code)
}
