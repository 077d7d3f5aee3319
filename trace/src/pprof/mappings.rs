//! What a profile's mappings are of, and where its kernel was loaded.

use super::profile::{self, Profile};
use symidx_kernel::{KernelMapping, Layout};
use symidx_model::{KERNEL_IMAGE, PAGE_SIZE, is_kernel_address, is_kernel_image, kernel_module_name};
use symidx_symbolizer::process::{Backing, BackingKind, Mapping, Mappings};
use symidx_symbolizer::{BuildId, Indexed, LinkAddress, Place, Reason, Space};

/// A mapping with its strings.
pub struct Named<'a> {
    mapping: &'a profile::Mapping,
    pub backing: Backing,
}

impl<'a> Named<'a> {
    pub fn new(profile: &Profile<'a>, mapping: &'a profile::Mapping) -> Self {
        // Go's own build ID is no ELF one, and so counts as none.
        let build_id = BuildId::from_padded_hex(profile.string(mapping.build_id));
        let mut backing =
            Backing::new(profile.string(mapping.filename), &(mapping.start..mapping.limit), build_id, None);
        // A profile names no process, whose JIT map could be sought.
        if backing.kind == BackingKind::Anonymous {
            backing.kind = BackingKind::File;
        }
        Self { mapping, backing }
    }

    fn file_name(&self) -> &str {
        self.backing.path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    pub fn is_kernel(&self) -> bool {
        self.file_name().starts_with("[kernel") || is_kernel_address(self.mapping.start)
    }

    /// What perf would call it. Other profilers name the image by its file, and start it at `_stext`.
    fn name_in_kernel(&self) -> String {
        let name = self.file_name();
        let size = self.mapping.limit.wrapping_sub(self.mapping.start);
        match is_kernel_image(name) {
            true if name.strip_prefix(KERNEL_IMAGE).is_some_and(|symbol| !symbol.is_empty()) => name.into(),
            // A wider mapping stands for all of kernel space, and says nothing of the slide.
            true if size > KernelMapping::MAX_IMAGE_SIZE || self.mapping.start == 0 => KERNEL_IMAGE.into(),
            true => format!("{KERNEL_IMAGE}_stext"),
            false => format!("[{}]", kernel_module_name(name).unwrap_or(name)),
        }
    }

    /// By pprof's convention, a mapping without a range holds link-time addresses.
    fn is_at_link_addresses(&self) -> bool {
        self.mapping.start == 0 && self.mapping.file_offset == 0 && matches!(self.mapping.limit, 0 | u64::MAX)
    }

    /// The table of a process that has only this mapping. A profile may be of many, whose mappings overlap.
    pub fn table(&self) -> Mappings {
        let range =
            if self.is_at_link_addresses() { 0..u64::MAX } else { self.mapping.start..self.mapping.limit };
        let file = std::sync::Arc::new(self.backing.clone().into());
        let mut table = Mappings::default();
        table.insert(Mapping { range, offset: self.mapping.file_offset, is_executable: true, file });
        table
    }

    /// Where `address` falls in `space`, which is of that table.
    pub fn locate<'s>(&self, space: &'s Space, address: u64) -> Place<'s> {
        let place = space.locate(address);
        let Some(module) = place.module else { return place };
        let kind = module.indexed().and_then(|indexed| indexed.outline().elf_kind());
        // A program that is not position-independent is where it was linked, whatever offset its mapping states.
        if self.is_at_link_addresses() || kind.is_some_and(|kind| !kind.is_position_independent) {
            return Place::within(module, Ok(LinkAddress(address)));
        }
        // An offset of 0 may have been left out. The mapping's size then shows whether it is of the code alone.
        let profile::Mapping { start, limit, file_offset: 0, .. } = *self.mapping else { return place };
        let segments = module.indexed().map(Indexed::segments).unwrap_or_default();
        let Some(code) = segments.iter().find(|it| it.is_code()).filter(|it| it.file_offset >= PAGE_SIZE)
        else {
            return place;
        };
        let within_page = code.address % PAGE_SIZE;
        let size = limit.wrapping_sub(start);
        if Some(size) == code.memory_size.saturating_add(within_page).checked_next_multiple_of(PAGE_SIZE) {
            Place::within(
                module,
                Ok(LinkAddress((code.address - within_page).wrapping_add(address.wrapping_sub(start)))),
            )
        } else if size >= code.file_offset.saturating_add(code.file_size) {
            place
        } else {
            Place::within(module, Err(Reason::InvalidFileOffset))
        }
    }
}

/// What a profile's mappings say of its kernel.
pub fn recorded_layout(profile: &Profile<'_>) -> Layout {
    let mut recorded = Layout::default();
    for named in profile.mappings.iter().map(|mapping| Named::new(profile, mapping)).filter(Named::is_kernel)
    {
        let profile::Mapping { start, limit, file_offset, .. } = *named.mapping;
        let name = named.name_in_kernel();
        recorded.read_mapping(KernelMapping {
            name: &name,
            start,
            size: limit.checked_sub(start),
            offset: if name == named.file_name() { file_offset } else { 0 },
            build_id: named.backing.build_id,
            time: None,
        });
    }
    recorded
}
