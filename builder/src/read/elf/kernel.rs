//! Recognizes Linux kernels and their modules.

use crate::input::elf::Elf;
use crate::model::{MODULE_SECTION, Symbols};
use std::path::Path;

pub fn is_image(file: &Elf<'_>) -> bool {
    !file.is_relocatable
        && file.section(".init.text").is_some()
        && ["__param", "__ksymtab", "__ex_table"].iter().any(|name| file.section(name).is_some())
}

pub fn is_module(file: &Elf<'_>) -> bool {
    file.is_relocatable && file.section(MODULE_SECTION).is_some()
}

fn module_info<'a>(file: &Elf<'a>, key: &[u8]) -> Option<&'a [u8]> {
    file.section(".modinfo")?.data.split(|&byte| byte == 0).find_map(|field| field.strip_prefix(key))
}

/// The kernel release that a module was built for.
pub fn module_release<'a>(file: &Elf<'a>) -> Option<&'a [u8]> {
    module_info(file, b"vermagic=")?.split(|&byte| byte == b' ').next()
}

/// Whether that kernel has `CONFIG_MODULE_UNLOAD`.
pub fn has_module_unload(file: &Elf<'_>) -> Option<bool> {
    Some(module_info(file, b"vermagic=")?.split(|&byte| byte == b' ').any(|word| word == b"mod_unload"))
}

/// The release in a path such as `boot/vmlinux-RELEASE.debug` or `lib/modules/RELEASE/kernel/fs/xfs.ko`.
pub fn release_in_path(path: &Path) -> Option<&str> {
    let parts: Vec<&str> = path.iter().map(|part| part.to_str().unwrap_or_default()).collect();
    let in_name = plain_name(path).strip_prefix("vmlinux-").map(|rest| rest.trim_end_matches(".debug"));
    let in_folders = parts.windows(4).rev().filter(|it| it[..2] == ["lib", "modules"]).map(|it| it[2]);
    let is_release = |text: &&str| text.starts_with(|c: char| c.is_ascii_digit()) && text.contains('.');
    // rpm adds the package's version to a debug file's name, so a folder is the better witness.
    in_folders.chain(in_name).find(is_release)
}

/// A file's name, less the suffix of its compression.
fn plain_name(path: &Path) -> &str {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    [".xz", ".zst", ".gz"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name)
}

/// Whether a kernel's image could have this path.
pub fn is_named_as_image(path: &Path) -> bool {
    let name = plain_name(path);
    matches!(name, "vmlinux" | "vmlinux.debug" | "vmlinux.unstripped") || name.starts_with("vmlinux-")
}

/// The name of the module that would have this path. rpm may call its debug file `NAME.ko-VERSION.debug`.
pub fn module_in_path(path: &Path) -> Option<String> {
    let (stem, rest) = plain_name(path).split_once(".ko")?;
    let is_debug_file = rest.starts_with(['.', '-']) && rest.ends_with(".debug");
    (rest.is_empty() || is_debug_file).then(|| stem.replace('-', "_"))
}

/// The name that the kernel knows a module by, which has `_` where the file's has `-`.
pub fn module_name(file: &Elf<'_>, file_name: &[u8]) -> Vec<u8> {
    let stem = || file_name.split(|&byte| byte == b'.').next().unwrap_or_default();
    let name = module_info(file, b"name=").unwrap_or_else(stem);
    name.iter().map(|&byte| if byte == b'-' { b'_' } else { byte }).collect()
}

/// What a kernel prints first: "Linux version RELEASE (BUILDER) (COMPILER) VERSION".
#[derive(Debug, PartialEq, Eq)]
pub struct Banner<'a> {
    pub release: &'a [u8],
    /// Such as "#1 SMP Debian 6.1.4-1 (2023-01-07)"; empty if the banner has no build number.
    pub version: &'a [u8],
}

impl<'a> Banner<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let line = bytes.strip_prefix(b"Linux version ")?.split(|byte| b"\n\0".contains(byte)).next()?;
        let release = line.split(|byte| !byte.is_ascii_graphic()).next()?;
        let start =
            line.windows(4).position(|text| matches!(text, [b')', b' ', b'#', next] if *next != b' '));
        Some(Self { release, version: start.map_or(&[], |start| &line[start + 2..]) })
    }
}

/// The banner that the image prints when it boots.
///
/// Since Linux 6.1, `init/version.c` also leaves a temporary one, with a bare `#` for the build number.
pub fn banner<'a>(file: &Elf<'a>, symbols: &Symbols) -> Option<Banner<'a>> {
    let banners = symbols.list.iter().filter(|it| symbols.names.get(it.name) == b"linux_banner");
    banners
        .filter_map(|symbol| Banner::parse(file.bytes_at(symbol.address)?))
        .min_by_key(|banner| banner.version.is_empty())
}

#[cfg(test)]
mod tests {
    use super::{Banner, module_in_path, release_in_path};

    #[test]
    fn a_modules_file_has_many_names() {
        for name in
            ["a-b.ko", "a_b.ko.zst", "a-b.ko.debug", "a-b.ko.xz.debug", "a-b.ko-2.2-1.el9.x86_64.debug"]
        {
            assert_eq!(module_in_path(name.as_ref()).as_deref(), Some("a_b"), "{name}");
        }
        for name in [".a.ko.cmd", "a.kobject.debug", "a.ko.bak", "a.o"] {
            assert_eq!(module_in_path(name.as_ref()), None, "{name}");
        }
    }

    #[test]
    fn a_path_gives_the_release() {
        for (path, release) in [
            ("usr/lib/debug/boot/vmlinux-6.4.0-150600.21-default.debug", Some("6.4.0-150600.21-default")),
            ("boot/vmlinux-6.4.0-1-default.gz", Some("6.4.0-1-default")),
            ("usr/lib/debug/usr/lib/modules/6.9.1-1.fc40.x86_64/vmlinux.debug", Some("6.9.1-1.fc40.x86_64")),
            ("lib/modules/6.1.0-9-amd64/updates/dkms/zfs.ko.xz", Some("6.1.0-9-amd64")),
            ("lib/modules/6.9.1-custom/vmlinux-6.9.1-1.x86_64.debug", Some("6.9.1-custom")),
            ("vmlinux-old", None),
            ("src/modules/1.0/zfs.ko", None),
            ("lib/modules/6.1.ko", None),
        ] {
            assert_eq!(release_in_path(path.as_ref()), release, "{path}");
        }
    }

    #[test]
    fn a_banner_gives_what_uname_prints() {
        for (rest, version) in [
            (
                " (a@b) (gcc (Debian 12.2) 12.2, ld 2.40) #1 SMP Debian 6.1-1 (2025-01-01)\n\0x",
                "#1 SMP Debian 6.1-1 (2025-01-01)",
            ),
            (" (a@b) (clang 17) #28~22.04.1-Ubuntu SMP\0) #2", "#28~22.04.1-Ubuntu SMP"),
            (" (a@b) (gcc 12.2) # SMP PREEMPT_DYNAMIC \n", ""),
            ("\0 (a@b) #1", ""),
        ] {
            let text = format!("Linux version 6.1.0-9{rest}");
            let expected = Banner { release: b"6.1.0-9", version: version.as_bytes() };
            assert_eq!(Banner::parse(text.as_bytes()), Some(expected));
        }
        assert_eq!(Banner::parse(b"%s version %s"), None);
    }
}
