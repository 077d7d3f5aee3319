//! Real packages around a real bundle, and around ordinary programs.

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
        format!(
            "1 644 {} 1 644 v1.bundle 1 644 v1.listed 1 644 v1.symidx\n",
            sandbox.build_id("source/tree/vmlinux")
        )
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

/// It installs a program twice, a library that is read-only, and files that cannot have an index.
const INSTALL: &str = r#"set -e
mkdir -p "$1/usr/bin" "$1/usr/lib" && cd "$1/usr"
echo 'int triple(int x) { return 3 * x; }' >"$OLDPWD/lib.c"
echo 'int main(void) { return 0; }' >"$OLDPWD/app.c"
cc -g -O2 -shared -fPIC -Wl,--build-id "$OLDPWD/lib.c" -o lib/libtriple.so && chmod 555 lib/libtriple.so
cc -g -O2 -Wl,--build-id "$OLDPWD/app.c" -o 'bin/the app' && ln 'bin/the app' bin/alias
cc -s -static -Wl,--build-id "$OLDPWD/app.c" -o bin/prebuilt
echo '#!/bin/sh' >bin/script"#;

fn assert_programs_have_lines(sandbox: &Sandbox, is_embedded: bool) {
    sandbox.sh("rm -r source; 'root/usr/bin/the app'");
    assert_eq!(sandbox.path("root/usr/lib/symidx").exists(), !is_embedded);
    for (file, query, line) in [
        ("bin/the app", "main", "app.c:1"),
        ("bin/alias", "main", "app.c:1"),
        ("lib/libtriple.so", "triple", "lib.c:1"),
    ] {
        let sections = sandbox.sh(&format!("readelf -SW 'root/usr/{file}'"));
        assert!(
            !sections.contains(".debug_info") && sections.contains(".symidx") == is_embedded,
            "{sections}"
        );
        let answer = sandbox
            .sh(&format!("SYMIDX_STORE=none:root/usr/lib/symidx symidx lookup 'root/usr/{file}' {query}"));
        assert!(answer.contains(line), "{answer}");
    }
}

#[test]
fn an_ordinary_deb_has_lines() {
    let own = "\nPackage: app-symidx\nArchitecture: any\nDescription: indexes\n";
    for (more, rules, is_embedded) in [
        (own, "\tdh $@ --with symidx", false),
        (own, "\tdh $@\nexecute_before_dh_strip:\n\tdh_symidx -papp-symidx --slim", false),
        ("", "\tdh $@ --with symidx", true),
        ("", "\tdh $@\nexecute_after_dh_install:\n\tdh_symidx --embed -- --strip-prefix $(CURDIR)", true),
    ] {
        let sandbox = Sandbox::default();
        sandbox.write("source/install", INSTALL);
        sandbox.write("source/debian/control", format!("Source: app\nMaintainer: symidx <symidx@example.org>\nBuild-Depends: debhelper-compat (= 13)\nRules-Requires-Root: no\n\nPackage: app\nArchitecture: any\nDescription: app\n{more}"));
        sandbox.write("source/debian/changelog", "app (1) unstable; urgency=low\n\n  * Test.\n\n -- symidx <symidx@example.org>  Thu, 01 Jan 2026 00:00:00 +0000\n");
        sandbox.write(
            "source/debian/rules",
            format!("#!/usr/bin/make -f\n%:\n{rules}\noverride_dh_auto_install:\n\tsh install debian/app\n"),
        );
        sandbox.sh("cd source; chmod +x debian/rules; PERL5LIB=$REPO/packaging/debian PATH=$REPO/packaging/debian:$PATH dpkg-buildpackage -b -uc
                    cd ..; rm -f *-dbgsym_*; for deb in *.deb; do dpkg-deb -x $deb root; done; [[ root/usr/bin/alias -ef 'root/usr/bin/the app' ]]");
        assert_programs_have_lines(&sandbox, is_embedded);
    }
}

#[test]
fn an_ordinary_rpm_has_lines() {
    for debug_package in ["%debug_package", ""] {
        for (preamble, install, files) in
            [("%symidx_package", "%symidx_programs", "%symidx_files"), ("", "%symidx_embed -- --slim", "")]
        {
            let sandbox = Sandbox::default();
            sandbox.write("install", INSTALL).write("app.spec", format!(
                "%{{load:%{{getenv:REPO}}/packaging/rpm/macros.symidx}}\nName: app\nVersion: 1\nRelease: 1\nSummary: app\nLicense: MIT\n%description\napp\n{preamble}\n{debug_package}
%prep\n%setup -cT\n%install\n{install}\nsh %{{getenv:HERE}}/install %{{buildroot}}\n%files\n/usr/bin/*\n/usr/lib/*.so\n{files}\n"
            ));
            sandbox.sh(r#"HERE=$PWD PATH=$REPO/packaging:$PATH rpmbuild -bb -D "_topdir $PWD/source" -D "_dbpath $PWD/db" app.spec
                          mkdir root; for rpm in source/RPMS/*/*; do [[ $rpm == *-debug* ]] || rpm2cpio $rpm | cpio -idmu -D root; done"#);
            assert_eq!(sandbox.sh("ls source/RPMS/*").contains("debuginfo"), !debug_package.is_empty());
            assert_programs_have_lines(&sandbox, files.is_empty());
        }
    }
}
