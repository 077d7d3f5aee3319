//! Everything that an index says about one file.

use super::calls::Calls;
use super::code::Code;
use super::symbols::Symbols;
use symidx_format::records::{CodeSample, object_flags};

/// Every kernel module has this section.
pub const MODULE_SECTION: &str = ".gnu.linkonce.this_module";

/// One ELF file.
#[derive(Debug, Default)]
pub struct Object {
    pub name: Vec<u8>,
    pub kernel_release: Vec<u8>,
    pub kernel_version: Vec<u8>,
    /// For a module, the release that it was built for.
    pub module_release: Vec<u8>,
    pub build_id: Vec<u8>,
    pub debug_digest: u64,
    pub code_samples: Vec<CodeSample>,
    pub machine: u16,
    /// Bits from `symidx_format::records::object_flags`.
    pub flags: u32,
    pub segments: Vec<Segment>,
    pub sections: Vec<AllocatedSection>,
    pub symbols: Symbols,
    pub code: Code,
    pub calls: Calls,
}

impl Object {
    pub fn is_kernel_module(&self) -> bool {
        self.flags & object_flags::RELOCATABLE != 0
            && self.sections.iter().any(|it| it.name == MODULE_SECTION.as_bytes())
    }

    pub fn flag_if(&mut self, flag: u32, is_set: bool) {
        if is_set {
            self.flags |= flag;
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub address: u64,
    pub memory_size: u64,
    pub file_offset: u64,
    pub file_size: u64,
    pub flags: u32,
}

#[derive(Clone, Debug)]
pub struct AllocatedSection {
    pub name: Vec<u8>,
    pub address: u64,
    pub size: u64,
    pub alignment: u64,
    pub flags: u64,
}
