//! Gets the index of a kernel or a module of which a log gives no build ID.

use super::sources::Sources;
use crate::model::{Indexed, Miss, Reason};
use crate::store::{ByRelease, Slot};

/// The first index that a server has for `wanted` and that `fits`. It is kept in the store.
pub fn fetch(
    sources: &Sources<'_>,
    wanted: ByRelease<'_>,
    fits: &dyn Fn(&Indexed) -> bool,
) -> Result<Option<Indexed>, Miss> {
    // No build's lock can be taken for its scratch folder, since the build is what is sought.
    let scratch = tempfile::tempdir()
        .map_err(|error| Reason::FetchError.because(format_args!("no temporary folder: {error}")))?;
    let Some(asking) = sources.session_in(scratch.path()) else { return Ok(None) };
    let mut failure = None;
    for id in asking.builds_of(wanted) {
        let lock = sources.lock(&id);
        // The store may have it under another pointer, or another process may just have fetched it.
        let old = sources.store.find(&id).map(|stored| stored.indexed);
        if let Some(old) = old.as_ref().filter(|old| wanted.is(old)) {
            if fits(old) {
                return Ok(Some(old.clone()));
            }
            continue;
        }
        let own = sources.session(lock.as_ref());
        let session = own.as_ref().unwrap_or(&asking);
        match session.index(&id).filter(|ready| wanted.is(ready)) {
            Some(ready) => {
                let kept = sources.keep_download(lock.as_ref(), Slot::Main, old, ready);
                if fits(&kept) {
                    return Ok(Some(kept));
                }
            }
            None => failure = failure.or_else(|| own.as_ref()?.failure()),
        }
    }
    asking.failure().or(failure).map_or(Ok(None), Err)
}
