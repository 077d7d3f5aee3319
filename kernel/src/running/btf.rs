//! The strings of BTF, where a BPF program's line info has its paths.

/// `PATH_MAX`.
const MAX_STRING: usize = 4096;

/// The string at `offset` in the strings of `btf`, which is in this machine's byte order.
pub fn string(btf: &[u8], offset: u32) -> Option<String> {
    let field = |at: usize| Some(u32::from_ne_bytes(*btf.get(at..)?.first_chunk()?) as usize);
    let header_size = field(4)?;
    let start = field(16)?;
    let size = field(20)?;
    let rest = btf.get(header_size..)?.get(start..)?.get(..size)?.get(offset as usize..)?;
    let length = rest.iter().take(MAX_STRING).position(|&byte| byte == 0)?;
    Some(String::from_utf8_lossy(&rest[..length]).into_owned())
}

#[cfg(test)]
mod tests {
    use super::string;

    #[test]
    fn a_string_ends_within_its_section_and_the_limit() {
        let btf = |strings: &[u8]| {
            let header = [0xeb9f, 24, 0, 4, 4, strings.len() as u32].map(u32::to_ne_bytes).concat();
            [&header[..], b"type", strings, b"\0"].concat()
        };
        let found = [1, 5, 9].map(|offset| string(&btf(b"\0a.c\0cut"), offset));
        assert_eq!(found, [Some("a.c".into()), None, None]);
        let long = btf(&[&[b'a'; 4096][..], b"\0"].concat());
        assert_eq!([0, 1].map(|offset| string(&long, offset).map(|it| it.len())), [None, Some(4095)]);
    }
}
