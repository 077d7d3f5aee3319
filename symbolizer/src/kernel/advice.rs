//! Tells a user how to get what is missing.

use super::identity::KernelIdentity;
use crate::store::ByRelease;

/// The commands that put a kernel's bundle into the store. Distributions mark their releases.
pub fn for_kernel(identity: &KernelIdentity) -> String {
    let (release, version) =
        (identity.whole_release().unwrap_or_default(), identity.version.as_deref().unwrap_or_default());
    let has_flavour = |flavours: &[&str]| {
        flavours.iter().any(|it| release.strip_suffix(it).is_some_and(|rest| rest.ends_with('-')))
    };
    let has_tag = |tag: &str| {
        release.split('.').any(|part| {
            part.strip_prefix(tag).is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
        })
    };
    let with_apt = |package: String, suffix| {
        format!("apt-get download {package} && symidx store add {package}_*.{suffix}")
    };
    // A snapshot may say anything, and the user will paste this into a shell.
    let commands = if (ByRelease { release, module: None }).folder().is_none() {
        None
    } else if version.contains("Debian")
        || has_flavour(&["amd64", "arm64", "686", "686-pae", "armmp", "powerpc64le", "riscv64", "s390x"])
    {
        Some(with_apt(format!("linux-image-{release}-dbg"), "deb"))
    } else if version.contains("Ubuntu")
        || has_flavour(&["generic", "lowlatency", "aws", "azure", "gcp", "gke", "oracle", "oem"])
    {
        Some(with_apt(format!("linux-image-unsigned-{release}-dbgsym"), "ddeb"))
    } else if ["fc", "el", "amzn"].into_iter().any(has_tag) && !release.contains('+') {
        Some(format!(
            "dnf download --enablerepo='*debug*' kernel-debuginfo-{release} && symidx store add kernel-debuginfo-{release}.rpm"
        ))
    } else if has_flavour(&["default"]) {
        return "run `symidx store add` on its kernel-default-debuginfo package".into();
    } else {
        None
    };
    commands.map_or_else(
        || "run `symidx store add` on its debug package or build tree".into(),
        |it| format!("run `{it}`"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_tells_its_distributions_package() {
        for (release, package) in [
            ("6.12.9+deb12-cloud-amd64", "download linux-image-6.12.9+deb12-cloud-amd64-dbg &&"),
            ("6.8.0-51-generic", "download linux-image-unsigned-6.8.0-51-generic-dbgsym &&"),
            ("5.14.0-503.el9_5.x86_64", "add kernel-debuginfo-5.14.0-503.el9_5.x86_64.rpm"),
            ("6.4.0-150600.21-default", "kernel-default-debuginfo"),
            ("6.13.0-rc1+", "its debug package or build tree"),
            ("6.1; reboot #-amd64", "its debug package or build tree"),
            ("6.1.0-9-amd…", "its debug package or build tree"),
        ] {
            let advice =
                for_kernel(&KernelIdentity { release: Some(release.into()), ..KernelIdentity::default() });
            assert!(advice.contains(package), "{advice}");
        }
    }
}
