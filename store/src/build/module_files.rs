//! Kernel modules that lie in folders, such as those that were built outside the kernel's tree.

use super::input::InputFile;
use crate::settings::ModuleFiles;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use symidx_builder::{Identity, files_and_links_under, module_in_path, release_in_path};
use symidx_model::{BuildId, Error};

impl ModuleFiles {
    /// Lists the `.ko` files, compressed or not, under each of `paths`. A path may also be one such file.
    pub fn under(paths: &[impl AsRef<Path>]) -> Result<Self, Error> {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for path in paths.iter().map(AsRef::as_ref) {
            let is_module = path.is_file() && module_in_path(path).is_some();
            for file in if is_module { vec![path.to_owned()] } else { files_and_links_under(path)?.files } {
                if let Some(name) = module_in_path(&file) {
                    by_name.entry(name).or_default().push(file);
                }
            }
        }
        Ok(Self(by_name.into()))
    }

    /// Opens one copy of each build of the module `name` that may be the one wanted. An error says why a file is not.
    pub(super) fn open(
        &self,
        name: &str,
        release: Option<&str>,
        id: Option<&BuildId>,
    ) -> Vec<Result<(Option<BuildId>, InputFile), String>> {
        let open = |path: &PathBuf| {
            let input = InputFile::open(path).map_err(|error| error.to_string())?;
            let identity = Identity::of(&input).map_err(|error| error.to_string())?;
            let built_for = identity.module_release.as_deref().or(release_in_path(path));
            match (id, built_for.zip(release)) {
                (Some(id), _) if identity.id != id.as_bytes() => {
                    Err(format!("{} is another build", path.display()))
                }
                (None, Some((built_for, release))) if built_for != release => {
                    Err(format!("{} is for kernel {built_for}", path.display()))
                }
                _ => Ok((identity, input)),
            }
        };
        let mut copies: Vec<_> = self.0.get(name).into_iter().flatten().map(open).collect();
        copies.sort_by_key(|copy| Reverse(copy.as_ref().is_ok_and(|(identity, _)| identity.has_dwarf)));
        let mut seen = HashSet::new();
        copies.retain(|copy| copy.as_ref().map_or(true, |(identity, _)| seen.insert(identity.id.clone())));
        copies
            .into_iter()
            .map(|copy| copy.map(|(identity, input)| (BuildId::new(&identity.id), input)))
            .collect()
    }
}
