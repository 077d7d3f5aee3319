//! Where a printed frame is, by its own words and by the mappings that `perf script --show-mmap-events` lists.

use super::frame::Printed;
use crate::profile::files::{Files, JIT};
use crate::profile::frame::{Form, Site};
use foldhash::HashMap;
use symidx_base::text::parse_hex;
use symidx_model::is_kernel_address;
use symidx_symbolizer::BuildId;
use symidx_symbolizer::process::{Mapping, Mappings};

/// By path. A text need not say which process a thread is of, but no two have a file at the same random address.
#[derive(Default)]
pub struct Sites(HashMap<String, Mapped>);

struct Mapped {
    mappings: Mappings,
    /// `None` unless all that have had the path have had this one.
    build_id: Option<BuildId>,
}

impl Sites {
    /// Reads `… [0xSTART(0xSIZE) @ 0xOFFSET IDENTITY]: PERMISSIONS PATH`.
    pub fn read_mapping(&mut self, record: &str, files: &mut Files) -> Option<()> {
        let (fields, rest) = record.split_once(": [")?.1.split_once("]: ")?;
        let (_, path) = rest.split_once(' ').filter(|(permissions, _)| permissions.contains('x'))?;
        let (start, rest) = fields.split_once('(')?;
        let (size, rest) = rest.split_once(") @ ")?;
        let (offset, identity) = rest.split_once(' ').unwrap_or((rest, ""));
        let (start, offset) = (parse_hex(start)?, parse_hex(offset)?);
        let range = start..start.checked_add(parse_hex(size)?)?;
        let build_id = identity
            .strip_prefix('<')
            .and_then(|it| BuildId::from_padded_hex(it.strip_suffix('>')?.as_bytes()));
        let path = path.trim_end_matches(" (deleted)");
        let new = || Mapped { mappings: Mappings::default(), build_id: build_id.clone() };
        let mapped = self.0.entry(path.into()).or_insert_with(new);
        mapped.build_id.take_if(|known| Some(&*known) != build_id.as_ref());
        mapped.mappings.insert(Mapping {
            range,
            offset,
            is_executable: true,
            file: files.add_named(path, None),
        });
        Some(())
    }

    /// `form` is what the address is, if nothing else says.
    pub fn site_of(&self, printed: &Printed<'_>, form: Form, files: &mut Files) -> Site {
        let path = printed.file.filter(|file| *file != "inlined");
        let is_jit = |path: &str| path == "//anon" || path.ends_with(".map") && path.contains("/perf-");
        let (address, path) = match (printed.address, path) {
            (Some(address), _) if is_kernel_address(address) => {
                return Site::Kernel { address, changed_at: None };
            }
            (_, None) => return Site::Nowhere,
            (_, Some(path)) if is_jit(path) => {
                return Site::SomewhereIn { file: Some(files.add_named(JIT, None).id()) };
            }
            (None, Some(path)) => return Site::SomewhereIn { file: Some(files.add_named(path, None).id()) },
            (Some(address), Some(path)) => (address, path),
        };
        let mapped = self.0.get(path);
        let file = files.add_named(path, mapped.and_then(|it| it.build_id.clone())).id();
        let offset = mapped.and_then(|it| it.mappings.at(address)).map(|mapping| mapping.offset_of(address));
        let (address, form) = match (printed.file_offset, offset) {
            (Some(offset), _) => (offset, Form::Offset),
            (_, Some(offset)) if form == Form::RunTime => (offset, Form::Offset),
            (_, Some(offset)) => (address, Form::Mapped(offset)),
            _ => (address, form),
        };
        Site::Printed { file, address, form }
    }
}
