//! Paths under a folder that stands for another machine's root.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

/// As in the kernel.
const MAX_LINKS: usize = 40;

/// Where `path` leads if `root` is `/`. No link and no `..` leads out of it. `None` if links go in circles.
pub fn resolve(root: &Path, path: &Path) -> Option<PathBuf> {
    let steps = |path: &Path| Vec::from_iter(path.iter().rev().map(OsString::from));
    let mut within = PathBuf::new();
    let mut left = steps(path);
    let mut links = 0;
    while let Some(step) = left.pop() {
        match step.as_encoded_bytes() {
            b"/" => within.clear(),
            b"." => {}
            b".." => _ = within.pop(),
            _ => match fs::read_link(root.join(&within).join(&step)) {
                Ok(_) if links == MAX_LINKS => return None,
                Ok(target) => {
                    links += 1;
                    left.extend(steps(&target));
                }
                Err(_) => within.push(step),
            },
        }
    }
    Some(root.join(within))
}

#[cfg(test)]
mod tests {
    use super::resolve;
    use std::os::unix::fs::symlink;

    #[test]
    fn links_and_dots_stay_within() {
        let root = tempfile::tempdir().unwrap();
        for (link, target) in [("lib", "/usr/lib"), ("up", "../../etc"), ("circle", "/circle")] {
            symlink(target, root.path().join(link)).unwrap();
        }
        let found =
            ["/lib/a", "/../up/./b", "lib/../c", "/circle"].map(|it| resolve(root.path(), it.as_ref()));
        let expected = [Some("usr/lib/a"), Some("etc/b"), Some("usr/c"), None];
        assert_eq!(found, expected.map(|it| it.map(|it| root.path().join(it))));
    }
}
