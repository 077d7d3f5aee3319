//! Cuts whole paths into the parts that DWARF keeps, so that every reader joins them as they were.

use crate::error::Error;
use crate::image::c_string;
use symidx_format::limits::MAX_DEPTH;
use symidx_reader::Object;

/// The folder that all relative paths are well below, which stands for the compilation directory. It may be empty.
///
/// `eu-addr2line -A` puts that directory before a relative path, and prints `(null)` if there is none.
pub fn common_root(object: Object<'_>) -> Result<Vec<u8>, Error> {
    let (mut root, mut previous): (Option<Vec<u8>>, _) = (None, None);
    for row in object.rows() {
        for frame in row?.frames.take(MAX_DEPTH) {
            let Some(file) = frame?.file.filter(|file| file.bytes().next() != Some(b'/')) else { continue };
            if previous.replace(file) == Some(file) {
                continue;
            }
            let narrowed = narrow(root.as_deref(), &c_string(file));
            if narrowed.is_empty() {
                return Ok(narrowed);
            }
            root = Some(narrowed);
        }
    }
    Ok(root.unwrap_or_default())
}

/// The part of `root` that leaves `path` a directory and a name. elfutils would repeat the root before a bare name.
fn narrow(root: Option<&[u8]>, path: &[u8]) -> Vec<u8> {
    let components = |path| <[u8]>::split(path, |&byte| byte == b'/').take_while(|part| !part.is_empty());
    let pairs = components(path).zip(components(root.unwrap_or(path)));
    let shared = pairs.take(components(path).count().saturating_sub(2)).take_while(|(a, b)| a == b);
    shared.map(|(part, _)| part).collect::<Vec<_>>().join(&b'/')
}

/// `path` without the [`common_root`], if it is relative.
pub fn below<'p>(root: &[u8], path: &'p [u8]) -> &'p [u8] {
    let rest = path.strip_prefix(root).and_then(|rest| rest.strip_prefix(b"/"));
    rest.filter(|_| !root.is_empty()).unwrap_or(path)
}

/// A directory, which may be empty, and a name.
pub fn split(path: &[u8]) -> (&[u8], &[u8]) {
    match path.iter().rposition(|&byte| byte == b'/') {
        Some(at) if at > 0 && path[at - 1] != b'/' && at + 1 < path.len() => (&path[..at], &path[at + 1..]),
        _ => (&[], path),
    }
}

#[cfg(test)]
mod tests {
    use super::{below, narrow, split};

    #[test]
    fn paths_share_a_root_and_join_again() {
        for (paths, expected) in [
            (&["debian/build/fs/xfs/a.c", "debian/build/include/linux/b.h"][..], "debian/build"),
            (&["./io/./io/a.c", "./csu/b.c"], "."),
            (&["a/bc/d/e.c", "a/b/d/e.c"], "a"),
            (&["a/b//c/d/e.c"], ""),
            (&["a/b/c/"], "a"),
            (&["a/b/c.c", "c.c"], ""),
        ] {
            let root = paths
                .iter()
                .fold(None::<Vec<u8>>, |root, path| Some(narrow(root.as_deref(), path.as_bytes())));
            let root = root.unwrap();
            assert_eq!(root, expected.as_bytes());
            for path in paths.iter().map(|path| path.as_bytes()) {
                let (directory, name) = split(below(&root, path));
                let parts: Vec<_> =
                    [&root, directory, name].into_iter().filter(|part| !part.is_empty()).collect();
                assert_eq!(parts.join(&b'/'), path);
            }
        }
        assert_eq!(below(b"", b"/a/b.c"), b"/a/b.c");
    }
}
