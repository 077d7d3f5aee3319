//! How a store names a kernel or a module without a build ID.

use crate::model::Indexed;
use symidx_reader::Text;

/// A kernel, or a module that was indexed apart from it.
#[derive(Clone, Copy)]
pub(crate) struct ByRelease<'a> {
    pub release: &'a str,
    /// With `_` for `-`, as the kernel spells it.
    pub module: Option<&'a str>,
}

impl ByRelease<'_> {
    /// The folder of its pointer, within a store. `None` if a name could not safely be a folder's.
    pub fn folder(self) -> Option<String> {
        let is_plain = |name: &str| {
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._+-~".contains(&byte))
                && name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.len() < 256
        };
        let module = self.module.map(|name| format!("/modules/{name}")).unwrap_or_default();
        (is_plain(self.release) && self.module.is_none_or(is_plain))
            .then(|| format!("release/{}{module}", self.release))
    }

    /// Whether `indexed` is that kernel or module.
    pub fn is(self, indexed: &Indexed) -> bool {
        let is_wanted = |release: Result<Option<Text<'_>>, _>| {
            release.is_ok_and(|it| it.is_some_and(|it| it == self.release))
        };
        match self.module {
            None => is_wanted(indexed.object().kernel_release()),
            Some(name) => is_wanted(indexed.object().module_release()) && indexed.name() == name,
        }
    }
}
