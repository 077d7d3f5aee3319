//! Which symbols a slim index keeps.

use super::object::Object;
use super::symbols::{Symbol, Symbols};
use foldhash::HashSet;

/// Labels by which layouts place a kernel.
const ANCHORS: [&[u8]; 6] = [b"_text", b"_stext", b"_etext", b"_sinittext", b"_einittext", b"_end"];

/// Drops the data symbols that no answer about code depends on.
pub fn drop_data_symbols(object: &mut Object) {
    const SHF_EXECINSTR: u64 = 4;
    let symbols = &mut object.symbols;
    // A variable with a function's name stays, or the name would seem to be the function's alone.
    let Symbols { names, list } = symbols;
    let functions = list.iter().filter(|symbol| symbol.is_code).map(|symbol| names.get(symbol.name));
    let needed: HashSet<&[u8]> = functions.chain(ANCHORS).collect();
    // A kernel measures a function up to the next symbol of any kind.
    let mut code: Vec<_> = object.sections.iter().filter(|it| it.flags & SHF_EXECINSTR != 0).collect();
    code.sort_by_key(|section| section.address);
    let is_among_code = |symbol: &Symbol| {
        let before = &code[..code.partition_point(|section| section.address <= symbol.address)];
        before.last().is_some_and(|section| symbol.address - section.address < section.size)
    };
    list.retain(|symbol| needed.contains(names.get(symbol.name)) || is_among_code(symbol));
}
