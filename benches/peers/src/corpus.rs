//! The inputs, which `run` unpacks.

use anyhow::{Context, Result, bail};
use std::path::{Path, PathBuf};
use std::{env, fs};

pub fn symidx() -> Result<PathBuf> {
    env::var_os("SYMIDX").map(PathBuf::from).context("start this with benches/peers/run")
}

pub fn package(name: &str) -> Result<PathBuf> {
    Ok(PathBuf::from(env::var_os("SYMIDX_CORPUS").context("start this with benches/peers/run")?).join(name))
}

pub const KERNEL: &str = "linux-image-6.12-cloud-amd64-dbg";

/// Each regular file below `folder`, with its size.
pub fn files_under(folder: &Path) -> Result<Vec<(u64, PathBuf)>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| folder.display().to_string())? {
        let entry = entry?;
        match entry.metadata()? {
            file if file.is_file() => files.push((file.len(), entry.path())),
            file if file.is_dir() => files.extend(files_under(&entry.path())?),
            _ => {}
        }
    }
    Ok(files)
}

/// The file with the DWARF, which in each package is the largest.
pub fn file(name: &str) -> Result<PathBuf> {
    let package = package(match name {
        "vmlinux" => KERNEL,
        "ceph-osd" => "ceph-osd-dbg",
        "libc" => "libc6-dbg",
        _ => bail!("no benchmark is called {name}"),
    })?;
    Ok(files_under(&package)?.into_iter().max().context("the package is empty")?.1)
}

/// The stripped file that one of [`file`]'s debug files belongs to.
pub fn executable_of(debug: &Path) -> Result<Option<PathBuf>> {
    for (name, file) in [("ceph-osd", "usr/bin/ceph-osd"), ("libc6", "lib/x86_64-linux-gnu/libc.so.6")] {
        if debug.starts_with(package(&format!("{name}-dbg"))?) {
            return Ok(Some(package(name)?.join(file)));
        }
    }
    Ok(None)
}
