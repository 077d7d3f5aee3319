//! The Debian packages that `scripts/system-tests` unpacks.

use crate::Sandbox;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs};

/// Debian 12's own kernel.
pub const KERNEL_6_1: &str = "linux-image-cloud-amd64";
/// Its later one.
pub const KERNEL_6_12: &str = "linux-image-6.12-cloud-amd64";

/// Where a package is unpacked.
pub fn package(name: &str) -> String {
    let corpus = env::var("SYMIDX_CORPUS").expect("run the system tests with scripts/system-tests");
    let path = format!("{corpus}/{name}");
    assert!(Path::new(&path).is_dir(), "{path} is missing: run scripts/system-tests");
    path
}

/// The vmlinux in a kernel's debug package.
pub fn vmlinux(kernel: &str) -> String {
    let boot = fs::read_dir(format!("{}/usr/lib/debug/boot", package(&format!("{kernel}-dbg")))).unwrap();
    boot.map(|entry| entry.unwrap().path().display().to_string())
        .find(|path| path.contains("/vmlinux-"))
        .unwrap()
}

/// A kernel's bundle, built once for each build of symidx.
pub fn bundle(kernel: &str) -> String {
    static BUILDING: Mutex<()> = Mutex::new(());
    let _guard = BUILDING.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let binaries: PathBuf = env::current_exe().unwrap().ancestors().nth(2).unwrap().into();
    let path = binaries.join(format!("{kernel}.symidx"));
    let root = package(&format!("{kernel}-dbg"));
    let modified = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    if modified(&path) < modified(&binaries.join("symidx")).max(modified(Path::new(&root).parent().unwrap()))
    {
        Sandbox::default().sh(&format!("symidx build-kernel '{root}' -o '{}'", path.display()));
    }
    path.display().to_string()
}
