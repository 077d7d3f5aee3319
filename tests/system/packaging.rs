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
        "3 644 v1.bundle 1 644 v1.listed 1 644 v1.symidx\n"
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
fn the_debian_helper_selects_packages_as_debhelper_does() {
    let sandbox = Sandbox::default();
    let stanza = |name, rest| format!("\nPackage: {name}\nDescription: d\nArchitecture: {rest}\n");
    let packages = [
        ("foreign", "m68k"),
        ("first", "any\nBuild-Profiles: <!nofirst>"),
        ("second", "any"),
        ("doc", "all"),
    ];
    let stanzas = packages.map(|(name, rest)| stanza(name, rest)).concat();
    sandbox.write(
        "debian/control",
        format!("Source: kernel\nBuild-Depends: debhelper-compat (= 13)\n{stanzas}"),
    );
    let planned = |environment: &str, flags: &str| {
        sandbox.sh(&format!(r#"{environment} "$REPO/packaging/debian/dh_symidx" -v --no-act {flags} | sed "s|$PWD/||" | xargs"#))
    };
    for (environment, flags) in [
        ("", ""),
        ("", "-a"),
        ("", "-i"),
        ("", "-Nfirst"),
        ("", "-a -N first --no-package=second"),
        ("", "-p second"),
        ("", "-pforeign"),
        ("DEB_BUILD_PROFILES=nofirst", ""),
        ("DEB_BUILD_PROFILES=nofirst", "-pfirst"),
        ("DH_OPTIONS=-i", ""),
        ("DH_INTERNAL_OPTIONS=-i", "-pfirst"),
    ] {
        let selected = sandbox.sh(&format!("{environment} dh_listpackages {flags}"));
        let expected = selected.lines().next().map(|first| format!("install-kernel-bundle . debian/{first}"));
        assert_eq!(planned(environment, flags).trim(), expected.unwrap_or_default(), "{environment} {flags}");
    }
    assert_eq!(
        planned(
            "DEB_BUILD_OPTIONS='nocheck parallel=3'",
            "-pdoc -Pstage --slim --sourcedir=tree -O--other -- --keep-going"
        ),
        "install-kernel-bundle tree stage -j 3 --slim --keep-going\n"
    );
}

/// Builds a module with Debian's DKMS, whose `/etc/dkms` is moved into the sandbox.
#[test]
fn dkms_indexes_a_module_before_it_strips_it() {
    let sandbox = Sandbox::default();
    let source = "#include <linux/module.h>\nMODULE_LICENSE(\"GPL\");\nint triple(int x);\nint triple(int x) { return 3 * x; }\n";
    let conf = "PACKAGE_NAME=mine\nPACKAGE_VERSION=1\nBUILT_MODULE_NAME[0]=mine\nDEST_MODULE_LOCATION[0]=/extra\nCLEAN=true\n";
    sandbox.write("src/mine-1/mine.c", source).write("src/mine-1/Kbuild", "obj-m := mine.o\n");
    sandbox.write("etc/framework.conf", "sign_file=/nonexistent\n");
    sandbox
        .sh(&format!(r#"mkdir tree; sed "s|/etc/dkms|$PWD/etc|g" {}/usr/sbin/dkms >dkms"#, package("dkms")));
    let build = |environment: &str| {
        sandbox.sh(&format!(
            r#"headers=$(ls -d /usr/src/linux-headers-*-cloud-amd64 | tail -n 1); rm -rf tree/mine indexes
               {environment} bash dkms build mine/1 -k "${{headers#*-headers-}}" --kernelsourcedir "$headers" \
                 --dkmstree "$PWD/tree" --sourcetree "$PWD/src" || {{ cat tree/mine/1/build/make.log; exit 1; }}
               cp tree/mine/1/*/*/module/mine.ko ."#
        ));
        assert!(!sandbox.sh("readelf -S mine.ko").contains(".debug_info"));
        sandbox.sh("cat tree/mine/1/*/*/log/make.log")
    };
    let assert_indexed = || {
        let id = sandbox.build_id("mine.ko");
        let answer = sandbox.sh(&format!("SYMIDX_STORE=indexes symidx lookup build-id:{id} triple"));
        assert!(answer.contains("mine.c:4"), "{answer}");
    };

    // The machine's owner links to the hook, and DKMS's own make command is used.
    sandbox.write("src/mine-1/dkms.conf", conf).sh(r#"ln -s "$REPO/packaging/dkms/dkms.conf" etc/mine.conf"#);
    build("umask 077; SYMIDX_DKMS_STORE=$PWD/indexes");
    assert_indexed();
    assert_eq!(sandbox.sh("find indexes -name '*.symidx' ! -perm -o=r -o -type d ! -perm -o=rx"), "");

    // The module sources it too, after a command of its own.
    let own = r#"MAKE[0]="cd /; 'make' -C $kernel_source_dir M=$dkms_tree/mine/1/build ;"
                 . "$REPO/packaging/dkms/dkms.conf""#;
    sandbox.write("src/mine-1/dkms.conf", format!("{conf}{own}\n"));
    build("SYMIDX_DKMS_STORE=$PWD/indexes");
    assert_indexed();

    let log = build("SYMIDX_DKMS_STORE=$PWD/dkms/not-a-folder");
    assert!(log.contains("symidx: error:"), "{log}");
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
