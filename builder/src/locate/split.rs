//! Where the `.dwp` and `.dwo` files of split DWARF may be.

use super::debug_files::DebugFiles;
use super::paths::{folders_of, names_of};
use super::search::open_if_present;
use crate::error::Error;
use crate::input::Input;
use crate::options::Options;
use std::path::{Path, PathBuf};

pub struct SplitFiles<'a> {
    options: &'a Options<'a>,
    packages: Vec<PathBuf>,
    /// Where a `.dwo` may have moved to.
    folders: Vec<PathBuf>,
}

impl<'a> SplitFiles<'a> {
    pub fn new(files: &DebugFiles<'_>, options: &'a Options<'a>) -> Self {
        let (main, debug) = (files.main.path, files.debug().path);
        let in_dirs = options.debug_dirs.iter().filter_map(|dir| Some(dir.join(main.file_name()?)));
        let stems = [
            vec![main.to_owned()],
            names_of(main, options),
            vec![debug.to_owned(), debug.with_extension("")],
        ];
        let packages = stems.into_iter().flatten().chain(in_dirs).map(|mut path| {
            path.as_mut_os_string().push(".dwp");
            path
        });
        let mut folders = options.debug_dirs.clone();
        folders.extend([main, debug].into_iter().flat_map(|path| folders_of(path, options)));
        folders.extend(options.roots.iter().map(|root| root.path().to_owned()));
        folders.dedup();
        Self { options, packages: options.dwp.iter().cloned().chain(packages).collect(), folders }
    }

    /// Opens `NAME.dwp`, from beside the input or its debug file, or from a debug folder.
    pub fn package(&self) -> Result<Option<Input>, Error> {
        self.packages.iter().find_map(|path| self.open(path)).transpose()
    }

    /// Opens, one by one, the files that may be the `.dwo` which the compiler wrote to `recorded`.
    pub fn candidates(&self, recorded: &Path) -> impl Iterator<Item = Result<Input, Error>> {
        // The whole tree may have moved, so ever shorter tails of the path are tried.
        let components: Vec<_> = recorded.iter().filter(|&component| component != "/").collect();
        let moved = (0..components.len()).flat_map(move |skipped| {
            let tail = PathBuf::from_iter(&components[skipped..]);
            self.folders.iter().map(move |folder| folder.join(&tail))
        });
        [recorded.to_owned()].into_iter().chain(moved).filter_map(|path| self.open(&path))
    }

    fn open(&self, path: &Path) -> Option<Result<Input, Error>> {
        open_if_present(path, self.options).filter(|_| !path.is_dir())
    }
}
