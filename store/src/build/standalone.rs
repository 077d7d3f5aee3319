//! Builds an index that goes to a file of its own, and not into the store.

use super::embed::surviving_index;
use std::path::{Path, PathBuf};
use symidx_base::Warning;
use symidx_base::output::{Format, Output, Readers};
use symidx_base::text::decode_text;
use symidx_builder::{Built, Cause, Error, Input, ListedModule, ListedSymbol, Options, build_from_list};
use symidx_model::{Indexed, SymbolList};

/// A list shows its first symbol within this many bytes.
const START_SIZE: usize = 4096;

/// Indexes an ELF file or a list of symbols. Returns where it wrote the index, and the warnings.
///
/// That is `output`, or else the input's name plus `.symidx`, in the current folder.
pub fn build_file(
    path: &Path,
    output: Option<PathBuf>,
    options: &Options<'_>,
) -> Result<(PathBuf, Vec<Warning>), Error> {
    let name = path.file_name().unwrap_or_default();
    let output = output.unwrap_or_else(|| [name, "symidx".as_ref()].join(".".as_ref()).into());
    let output = Output::new(output, Format::Index, [path].into_iter().chain(options.debug_file.as_deref()))?;
    let input = Input::open(path)?;
    let Some(built) = index_symbol_list(&input)? else {
        let own = if options.types.is_empty() { surviving_index(&input, None, options)? } else { None };
        return write(
            &output,
            own.map_or_else(|| symidx_builder::build(&input, options), Ok)?,
            Readers::Usual,
        );
    };
    if options.unwind || !options.types.is_empty() {
        return Err(
            Cause::Refused("a list of symbols has no unwind info or types; give an ELF file").at(path)
        );
    }
    let reveals_slide = !name.as_encoded_bytes().starts_with(b"System.map")
        && Indexed::from_bytes(&built.bytes).is_ok_and(|index| index.may_reveal_slide());
    write(&output, built, Readers::given(reveals_slide))
}

/// The same for a kernel and its modules, whose bundle is `kernel.symidx` by default.
pub fn build_kernel(
    roots: &[PathBuf],
    output: Option<PathBuf>,
    options: &Options<'_>,
) -> Result<(PathBuf, Vec<Warning>), Error> {
    let output = Output::new(output.unwrap_or_else(|| "kernel.symidx".into()), Format::Index, roots)?;
    write(&output, symidx_builder::build_kernel(roots, options)?, Readers::Usual)
}

fn write(output: &Output, built: Built, readers: Readers) -> Result<(PathBuf, Vec<Warning>), Error> {
    output.write(&built.bytes, readers)?;
    Ok((output.path().into(), built.warnings))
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
