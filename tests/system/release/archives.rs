//! What `scripts/release` makes.

use super::checkout::{FOLDER, VERSION, in_checkout};
use super::links::broken_links;
use super::user::User;
use std::sync::LazyLock;
use symidx_test_support::Sandbox;

/// xz takes long over unoptimized code. The longer suite makes the wheel.
const RELEASE: &str = "DPKG_DEB_COMPRESSOR_TYPE=none scripts/release --no-wheel";

/// A sandbox with the release in `dist`.
pub fn downloaded() -> Sandbox {
    static DIST: LazyLock<String> = LazyLock::new(|| {
        in_checkout(&Sandbox::default(), &format!("rm -rf ../dist; {RELEASE} ../dist"));
        format!("{FOLDER}/dist")
    });
    let sandbox = Sandbox::default();
    sandbox.sh(&format!("ln -s '{}' dist", *DIST));
    sandbox
}

#[test]
fn the_tarball_works_wherever_it_is_unpacked() {
    let sandbox = downloaded();
    sandbox.sh(&format!("tar -xf dist/*.tar.gz; mv symidx-{VERSION}-$(uname -m)-linux moved"));
    assert_eq!(broken_links(&sandbox.path("moved/share/doc/symidx")), [""; 0]);
    let user = User::new(&sandbox, "moved");
    user.looks_up_a_line();
    user.decodes_an_oops();
    let setup = "LIBDIR=$PREFIX/lib; export PKG_CONFIG_LIBDIR=$LIBDIR/pkgconfig";
    user.links_both_libraries(setup);
    user.prints_a_crash(setup);
    user.reads_man_pages();
    user.completes("site-functions");
    user.packages_a_bundle();
}

#[test]
fn the_deb_installs_works_and_goes() {
    let sandbox = downloaded();
    let dpkg = "dpkg --root=$PWD/root --log=$PWD/dpkg.log --force-not-root --path-include='*'";
    sandbox.sh("mkdir -p root/var/lib/dpkg");
    let bare = sandbox.run(&format!("{dpkg} -i dist/*.deb"));
    let refusal = String::from_utf8_lossy(&bare.stderr);
    assert!(!bare.status.success() && refusal.contains("symidx depends on libc6 (>= 2."), "{refusal}");

    // This machine's packages must be enough.
    sandbox.sh(&format!("cp /var/lib/dpkg/status root/var/lib/dpkg; {dpkg} -i dist/*.deb"));
    assert_eq!(sandbox.sh(&format!("{dpkg} --verify symidx")), "");
    let user = User::new(&sandbox, "root/usr");
    user.looks_up_a_line();
    user.decodes_an_oops();
    let setup = "LIBDIR=$PREFIX/lib/$(dpkg-architecture -q DEB_HOST_MULTIARCH)
         export PKG_CONFIG_LIBDIR=$LIBDIR/pkgconfig PKG_CONFIG_SYSROOT_DIR=$PWD/root";
    user.links_both_libraries(setup);
    user.prints_a_crash(setup);
    user.reads_man_pages();
    user.completes("vendor-completions");
    user.packages_a_bundle();

    assert_eq!(sandbox.sh(&format!("{dpkg} -r symidx >/dev/null; ls root")), "var\n");
}

#[test]
fn the_files_are_roots_stripped_licensed_and_name_no_build_path() {
    let sandbox = downloaded();
    for archive in ["zcat dist/*.tar.gz", "dpkg-deb --fsys-tarfile dist/*.deb"] {
        let stamps =
            sandbox.sh(&format!("{archive} | tar -tv --utc | awk '{{ print $2, $4, $5 }}' | sort -u"));
        assert_eq!(stamps, "root/root 2026-01-01 00:00\n");
        sandbox.sh(&format!("rm -rf files; mkdir files; {archive} | tar -x -C files"));

        let paths = sandbox
            .run(&format!("grep -rlF -e '{FOLDER}' -e \"$(rustc --print sysroot)/lib/rustlib\" files"));
        assert_eq!(paths.status.code(), Some(1), "{}", String::from_utf8_lossy(&paths.stdout));

        let sections =
            |name: &str| sandbox.sh(&format!("readelf -SW $(find files -type f -path '*/{name}')"));
        assert!(
            !sections("bin/symidx").contains(".symtab") && !sections("libsymidx.so.1").contains(".symtab")
        );
        assert!(!sections("libsymidx.a").contains(".debug_info"));

        let notices = sandbox.sh("cat $(find files -path '*/third-party/*')");
        for notice in [
            "== gimli ",
            "-- zstd/LICENSE",
            "-- capstone/LICENSE_LLVM.TXT",
            "Meta Platforms",
            "Rust Standard Library",
        ] {
            assert!(notices.contains(notice), "{notice}");
        }
        assert!(!notices.contains("== proptest "));
    }
}

#[test]
#[ignore = "longer suite"]
fn a_second_run_gives_the_same_bytes() {
    let sandbox = downloaded();
    in_checkout(&sandbox, &format!("umask 077; TZ=Asia/Tokyo {RELEASE} \"$HERE/another run\""));
    sandbox.sh("diff -r dist/ 'another run'");
}

#[test]
fn the_maintainer_can_be_named() {
    let sandbox = downloaded();
    in_checkout(
        &sandbox,
        &format!("DEBFULLNAME='A Packager' DEBEMAIL=a@example.org {RELEASE} \"$HERE/named\""),
    );
    assert_eq!(sandbox.sh("dpkg-deb -f named/*.deb Maintainer"), "A Packager <a@example.org>\n");
}

#[test]
fn a_failure_in_the_last_step_leaves_nothing() {
    let sandbox = Sandbox::default();
    let script =
        r#"DPKG_DEB_COMPRESSOR_TYPE=wrong scripts/release --no-wheel "$HERE/out" 2>&1 || echo failed"#;
    let output = in_checkout(&sandbox, script);
    assert!(output.contains("dpkg-deb: error") && output.ends_with("failed\n"), "{output}");
    assert_eq!(sandbox.sh("ls -A out"), "");
}
