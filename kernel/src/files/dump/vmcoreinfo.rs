//! The text that a kernel leaves for whoever dumps it.

use crate::files::fields::{Fields, LayoutError};
use crate::layout::Layout;
use std::io::{Read, Seek};

/// The kernel starts it with this key.
pub const START: &[u8] = b"OSRELEASE=";
/// A kernel gives it one page.
const MAX_SIZE: u64 = 1 << 20;

const ABSENT: &str = "the dump has no VMCOREINFO, which says where the kernel was loaded. \
    QEMU saves that only with `-device vmcoreinfo` (in libvirt, the feature `vmcoreinfo`), \
    once the guest has loaded qemu_fw_cfg. \
    For this dump, give a log of that boot with `Kernel Offset:`, its kallsyms, or _stext=ADDRESS";

/// The text of `size` bytes at which `fields` stands.
pub fn read(fields: &mut Fields<impl Read + Seek>, size: u64) -> Result<String, LayoutError> {
    fields.part = "VMCOREINFO";
    if size > MAX_SIZE {
        return Err(LayoutError::TooLarge("a dump's VMCOREINFO has at most 1 MiB".into()));
    }
    let bytes = fields.bytes(size)?;
    // A line without its end may have lost digits.
    let end = bytes.iter().rposition(|&byte| byte == b'\n').unwrap_or(0);
    Ok(String::from_utf8_lossy(&bytes[..end]).into_owned())
}

pub fn parse(text: Option<String>) -> Result<Layout, LayoutError> {
    let text = text.ok_or_else(|| LayoutError::NoAddresses(ABSENT.into()))?;
    let mut layout = Layout::default();
    match layout.read_text(&text) {
        Ok(()) if layout.slide.is_some() => Ok(layout),
        _ => Err(LayoutError::NoAddresses(
            "the dump's VMCOREINFO has neither SYMBOL(_stext) nor KERNELOFFSET".into(),
        )),
    }
}
