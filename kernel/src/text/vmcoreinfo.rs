//! VMCOREINFO, the text that a kernel leaves in its crash dump (`kernel/vmcore_info.c`).

use crate::identity::KernelIdentity;
use crate::statement::{Slide, Statement};
use symidx_base::text::parse_hex;
use symidx_model::BuildId;

/// What the lines so far have said.
#[derive(Default)]
pub struct VmcoreInfo {
    identity: KernelIdentity,
    stext: Option<u64>,
    offset: Option<u64>,
}

impl VmcoreInfo {
    /// Takes `line` if it has one of the keys that tell of the layout.
    pub fn read_line(&mut self, line: &str) -> bool {
        match line.trim().split_once('=') {
            Some(("OSRELEASE", release)) => self.identity.release = Some(release.into()),
            Some(("BUILD-ID", hex)) => self.identity.build_id = BuildId::from_padded_hex(hex),
            Some(("SYMBOL(_stext)", address)) => self.stext = parse_hex(address),
            Some(("KERNELOFFSET", offset)) => self.offset = parse_hex(offset),
            _ => return false,
        }
        true
    }

    /// Adds what it said to `statements`, which are those of the text's other lines.
    pub fn add_to(self, statements: &mut Vec<Statement>) {
        // Every architecture gives `_stext`, and only some the offset.
        let by_symbol = self.stext.map(|address| Slide::Symbol("_stext".into(), address));
        match by_symbol.or(self.offset.map(Slide::Offset)) {
            Some(slide) => statements.extend([Statement::Identity(self.identity), Statement::Slide(slide)]),
            None if statements.is_empty() || self.identity == KernelIdentity::default() => {}
            // It names the kernel of addresses that are given in another form.
            None => statements.insert(0, Statement::Identity(self.identity)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Slide, Statement, VmcoreInfo};

    #[test]
    fn the_address_of_stext_counts_before_the_offset() {
        for (text, slide) in [
            ("SYMBOL(_stext)=3ffe0100000\nKERNELOFFSET=0", Slide::Symbol("_stext".into(), 0x3ff_e010_0000)),
            ("  SYMBOL(mem_section)=ffff0000\n  KERNELOFFSET=200000", Slide::Offset(0x20_0000)),
        ] {
            let mut info = VmcoreInfo::default();
            text.lines().for_each(|line| _ = info.read_line(line));
            let mut statements = Vec::new();
            info.add_to(&mut statements);
            assert_eq!(statements.pop(), Some(Statement::Slide(slide)));
        }
    }
}
