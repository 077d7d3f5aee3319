//! Finds the trampolines that signal handlers return to, which a stripped C library does not name.

/// The trampolines in `code`, which is at `address`.
pub fn trampolines(machine: u16, address: u64, code: &[u8]) -> impl Iterator<Item = std::ops::Range<u64>> {
    symidx_format::unwind::sigreturn_code(machine).into_iter().flat_map(move |(bytes, alignment)| {
        let starts = memchr::memmem::find_iter(code, bytes).map(move |at| address.wrapping_add(at as u64));
        let aligned = starts.filter(move |start| start.is_multiple_of(alignment));
        aligned.map(|start| start..start.saturating_add(bytes.len() as u64))
    })
}
