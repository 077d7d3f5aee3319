use crate::build_flags::PathFlags;
use crate::target::DebugSearch;
use crate::{cross_check, messages};
use anyhow::{Context, Result, anyhow, bail};
use std::io::{self, Write};
use std::path::PathBuf;
use symidx_builder::{Available, Identity, Input};
use symidx_reader::Object;
use symidx_symbolizer::{BuildId, Store, printable};

#[derive(clap::Args)]
pub struct Verify {
    /// The index to check, or an ELF file that carries one
    index: PathBuf,
    /// Also compare the frames at every address of this file's code with an independent DWARF reader's
    #[arg(long, value_name = "ELF")]
    against: Option<PathBuf>,
    #[command(flatten)]
    search: DebugSearch,
    #[command(flatten)]
    paths: PathFlags,
}

/// Decodes everything that a lookup could.
fn read_all(object: Object<'_>) -> Result<(), symidx_reader::Error> {
    object.name().and(object.build_id())?;
    object.sections().try_for_each(|section| section.map(drop))?;
    object.symbols().try_for_each(|symbol| symbol.map(drop))?;
    object.unwind_rows().try_for_each(|row| row.map(drop))?;
    object.type_layouts().try_for_each(|layout| layout?.fields().try_for_each(|field| field.map(drop)))?;
    object.rows().try_for_each(|row| row?.frames.try_for_each(|frame| frame.map(drop)))
}

impl Verify {
    pub fn run(self) -> Result<()> {
        let path = self.index.display();
        let index = Store::empty().open_any(&self.index).map_err(|error| anyhow!("{path}: {error}"))?;
        index.file().index().objects().try_for_each(read_all).with_context(|| path.to_string())?;
        let Some(elf) = &self.against else {
            return Ok(writeln!(io::stdout(), "{}: ok", printable(&path.to_string()))?);
        };

        let input = Input::open(elf)?;
        let identity = Identity::of(&input)?;
        let Some(indexed) =
            BuildId::new(&identity.id).map_or(Some(index.clone()), |id| index.sibling_with_id(&id))
        else {
            bail!("{path}: mismatch: it is not an index of {}, whose build ID differs", elf.display());
        };
        if identity.is_relocatable {
            bail!(
                "{}: the independent reader cannot place a module's sections; verify the index alone",
                elf.display()
            );
        }
        let mut options = self.search.build_options();
        options.path_maps = self.paths.maps();
        let available = Available::for_input(&input, &options)?;
        if available.dwarf_file.is_none() && indexed.object().has_lines() {
            bail!("{}: no DWARF to compare with; {}", elf.display(), available.advice);
        }
        let outcome = cross_check::compare(indexed.object(), &identity.code, elf, &available, &options);
        messages::clear_progress();
        let outcome = outcome?;
        outcome.examples.iter().for_each(messages::note);
        if outcome.mismatches > 0 {
            bail!(
                "{path}: mismatch with {} at {} of {} addresses",
                elf.display(),
                outcome.mismatches,
                outcome.addresses
            );
        }
        Ok(writeln!(
            io::stdout(),
            "{}: ok, and agrees at all {} addresses",
            printable(&path.to_string()),
            outcome.addresses
        )?)
    }
}
