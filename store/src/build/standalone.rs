//! Builds an index that goes to a file of its own, and not into the store.

use std::path::{Path, PathBuf};
use symidx_base::output::check_output;
use symidx_base::text::decode_text;
use symidx_builder::{Built, Cause, Error, Input, ListedModule, ListedSymbol, Options, build_from_list};
use symidx_model::SymbolList;

/// A list shows its first symbol within this many bytes.
const START_SIZE: usize = 4096;

/// Indexes an ELF file or a list of symbols, and says where the index is to be written.
///
/// That is `output`, or else the input's name plus `.symidx`, in the current folder.
pub fn build_file(
    path: &Path,
    output: Option<PathBuf>,
    options: &Options<'_>,
) -> Result<(PathBuf, Built), Error> {
    let output = output.unwrap_or_else(|| {
        [path.file_name().unwrap_or_default(), "symidx".as_ref()].join(".".as_ref()).into()
    });
    check_output(&output, [&path.to_owned()].into_iter().chain(&options.debug_file))?;
    let input = Input::open(path)?;
    match index_symbol_list(&input)? {
        None => Ok((output, symidx_builder::build(&input, options)?)),
        Some(built) if !options.unwind && options.types.is_empty() => Ok((output, built)),
        Some(_) => {
            Err(Cause::Refused("a list of symbols has no unwind info or types; give an ELF file").at(path))
        }
    }
}

/// The same for a kernel and its modules, whose bundle is `kernel.symidx` by default.
pub fn build_kernel(
    roots: &[PathBuf],
    output: Option<PathBuf>,
    options: &Options<'_>,
) -> Result<(PathBuf, Built), Error> {
    let output = output.unwrap_or_else(|| "kernel.symidx".into());
    check_output(&output, roots)?;
    Ok((output, symidx_builder::build_kernel(roots, options)?))
}

/// The index of a `System.map` or saved kallsyms; `None` if `input` is something else.
pub(super) fn index_symbol_list(input: &Input) -> Result<Option<Built>, Error> {
    let bytes = input.bytes();
    if !SymbolList::is_list(&decode_text(&bytes[..bytes.len().min(START_SIZE)])) {
        return Ok(None);
    }
    let list = SymbolList::parse(&decode_text(bytes))
        .map_err(|miss| Cause::Malformed(miss.detail).at(input.path()))?;
    let is_kernel = list.address_of("_stext").is_some();
    let file_name = input.path().file_name().unwrap_or_default().to_string_lossy();
    let modules = list.modules.iter().filter(|module| !module.symbols.is_empty()).map(|module| {
        let symbols = module.symbols.iter().map(|symbol| ListedSymbol {
            name: &symbol.name,
            address: symbol.start,
            extent: symbol.extent,
            kind: symbol.kind,
        });
        let name = match &*module.name {
            "" if is_kernel => "vmlinux",
            "" => &file_name,
            name => name,
        };
        ListedModule { name, is_kernel: is_kernel && module.name.is_empty(), symbols: symbols.collect() }
    });
    let bytes = build_from_list(&modules.collect::<Vec<_>>()).map_err(|cause| cause.at(input.path()))?;
    Ok(Some(Built { bytes, warnings: Vec::new() }))
}
