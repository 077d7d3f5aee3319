//! A file's name, and whether a name in a text may be that.

use std::path::Path;
use symidx_base::output::is_same_file;

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// A module's name without its folders or brackets.
pub fn short_path(path: &str) -> &str {
    file_name(path).trim_matches(['[', ']'])
}

/// One of the two may have a suffix, as `app.debug` and `libz.so.1.3` have.
pub fn are_named_alike(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(file_name);
    let extends = |long: &str, short| {
        long.strip_prefix(short).is_some_and(|it| it.starts_with('.') && !it.contains(".so"))
    };
    one == other || extends(one, other) || extends(other, one)
}

/// Whether `path` may be the file of an index, which has the name of the copy that it was made from, `own`.
pub fn is_file_of(name: &str, own: Option<&Path>, path: &str) -> bool {
    let leads_there =
        |own: &Path| Some(is_same_file(&own.metadata().ok()?, &Path::new(path).metadata().ok()?));
    are_named_alike(name, path)
        || own.is_some_and(|own| {
            are_named_alike(&own.to_string_lossy(), path) || leads_there(own) == Some(true)
        })
}
