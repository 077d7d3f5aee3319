//! Real packages around a real bundle.

use symidx_test_support::Sandbox;
use symidx_test_support::corpus::{KERNEL_6_12, package, vmlinux};

/// A tree with the real vmlinux and two real modules.
fn kernel_tree() -> Sandbox {
    let sandbox = Sandbox::default();
    let (image, debug) = (vmlinux(KERNEL_6_12), package(&format!("{KERNEL_6_12}-dbg")));
    sandbox.sh(&format!("mkdir -p source/tree; cp {image} source/tree/vmlinux; cp $(find {debug} -name loop.ko -o -name dummy.ko) source/tree"));
    sandbox
}

/// The unpacked package must answer as a store, for the image and for a module.
fn assert_installed(sandbox: &Sandbox) {
    for (file, query, source) in [
        ("vmlinux", "vfs_read", "fs/read_write.c"),
        ("loop.ko", "loop_rootcg_workfn", "drivers/block/loop.c"),
    ] {
        let id = sandbox.build_id(&format!("source/tree/{file}"));
        let answer =
            sandbox.sh(&format!("SYMIDX_STORE=root/usr/lib/symidx symidx lookup build-id:{id} {query}"));
        assert!(answer.contains(&format!("{query} at {source}:")), "{answer}");
    }
    assert_eq!(
        sandbox.sh("cd root/usr/lib/symidx; find . -type f -printf '%m %f\\n' | sort | uniq -c | xargs"),
        "3 644 v1.bundle 1 644 v1.symidx\n"
    );
}

const STRIP: &str = "--strip-prefix debian/build/build_amd64_none_cloud-amd64";

#[test]
fn the_debian_helper_makes_a_deb() {
    let sandbox = kernel_tree();
    sandbox.write("source/debian/control", "Source: kernel\nMaintainer: symidx <symidx@example.org>\nBuild-Depends: debhelper-compat (= 13)\nRules-Requires-Root: no\n\nPackage: k-symidx\nArchitecture: any\nDescription: bundle\n");
    sandbox.write("source/debian/changelog", "kernel (1) unstable; urgency=low\n\n  * Test.\n\n -- symidx <symidx@example.org>  Thu, 01 Jan 2026 00:00:00 +0000\n");
    sandbox.write("source/debian/rules", format!("#!/usr/bin/make -f\n%:\n\tdh $@\nexecute_after_dh_install:\n\tdh_symidx --sourcedir=tree -- {STRIP}\n"));
    sandbox.sh("cd source; chmod +x debian/rules; PATH=$REPO/packaging/debian:$PATH DPKG_DEB_COMPRESSOR_TYPE=gzip dpkg-buildpackage -b -uc; dpkg-deb -x ../k-symidx_1_*.deb ../root");
    assert_installed(&sandbox);
}

#[test]
fn the_rpm_macros_make_an_rpm() {
    let sandbox = kernel_tree();
    let spec = "%{load:%{getenv:REPO}/packaging/rpm/macros.symidx}\nName: k\nVersion: 1\nRelease: 1\nSummary: k\nLicense: GPL-2.0-only\n%description\nk\n%symidx_package\n";
    sandbox.write(
        "k.spec",
        format!("{spec}\n%install\n%symidx_install %{{tree}} -- {STRIP}\n\n%symidx_files\n"),
    );
    sandbox.sh("PATH=$REPO/packaging:$PATH rpmbuild -bb -D \"_topdir $PWD/rpm\" -D \"_dbpath $PWD/db\" -D \"tree $PWD/source/tree\" k.spec
                mkdir root; rpm2cpio rpm/RPMS/*/k-symidx-1-1.*.rpm | cpio -idm -D root");
    assert_installed(&sandbox);
}
