//! Packages and folders of several kernels as input. The system tests have real ones, and .rpm files.

use crate::kernel::kernel;
use crate::{CAPS, LEAF_CHAIN, SPLIT, app};
use symidx_test_support::{Sandbox, chain, json_lines};

/// `deb FOLDER FILE [TAR_OPTION]...` packs a folder.
const DEB: &str = r#"deb() (
    parts=$(mktemp -d -p .); tar -C "$1" -czf "$parts/data.tar.gz" "${@:3}" .; cd "$parts"
    echo 2.0 >debian-binary; tar -czf control.tar.gz -T /dev/null
    ar rc "../$2" debian-binary control.tar.gz data.tar.gz; cd ..; rm -r "$parts"
);"#;
const STORED: &str = "store/buildid/11111111/v1.symidx";

fn listed(sandbox: &Sandbox) -> Vec<String> {
    let describe = |it: &symidx_test_support::Value| {
        format!(
            "{} {} {}",
            it["name"].as_str().unwrap(),
            it["release"].as_str().unwrap_or("-"),
            it["objects"]
        )
    };
    json_lines(&sandbox.sh("symidx store list --json")).iter().map(describe).collect()
}

/// Adds the kernel 8.8.8-test to `tree`, in `tree/old`, with a module `fs_b` of its own.
fn add_second_kernel(sandbox: &Sandbox) {
    sandbox.sh("mkdir tree/old; for name in vmlinux b; do sed s/9.9.9/8.8.8/ $name.s | cc -g -c -xassembler - -o old-$name.o; done
                ld -e0 -T k.ld --build-id=0x22222222 old-vmlinux.o -o tree/old/vmlinux; ld -r --build-id=0xdddddddd old-b.o -o tree/drivers/fs_b.ko");
}

#[test]
fn a_package_gives_the_bundle_of_its_tree() {
    let sandbox = kernel();
    sandbox.sh(&format!(
        "{DEB} deb tree k.deb; cp k.deb k.ddeb; cp k.deb 'download (1)'; mkdir downloads; cp k.deb downloads
         for input in k.deb k.ddeb 'download (1)' downloads 'k.deb -j1'; do
           [[ -e $input ]] && set -- \"$input\" || set -- $input
           symidx build-kernel \"$@\" -o - | cmp - k
           rm -rf store; symidx store add \"$@\"; cmp {STORED} k
         done
         rm -rf store; symidx store add tree; cmp {STORED} k"
    ));
    assert_eq!(listed(&sandbox), ["vmlinux 9.9.9-test 3"]);
    assert!(
        sandbox
            .fails("symidx build k.deb")
            .contains("k.deb: a package, not an ELF file; give it to `symidx store add`")
    );
}

#[test]
fn a_kernel_may_be_spread_over_packages_in_any_order() {
    let sandbox = kernel();
    sandbox.sh(&format!(
        "{DEB} mkdir image modules stripped docs; cp tree/vmlinux image; cp tree/drivers/*.ko modules; gzip <tree/fs_b.ko >modules/fs_b.ko.gz
         strip -g tree/drivers/net-a.ko -o stripped/net-a.ko; echo text >docs/README
         for name in image modules stripped docs; do deb $name $name.deb; done
         for inputs in '*.deb' 'stripped.deb modules.deb image.deb image.deb' 'image modules.deb'; do
           symidx build-kernel $inputs -o - | cmp - k
           rm -rf store; symidx store add $inputs; cmp {STORED} k
         done"
    ));
    assert_eq!(listed(&sandbox), ["vmlinux 9.9.9-test 3"]);
    assert!(
        sandbox
            .fails("symidx build-kernel modules.deb")
            .contains("modules.deb: no vmlinux in it: give the kernel's -dbg")
    );
    assert!(sandbox.sh("! symidx store add docs.deb 2>&1").contains("docs.deb: no ELF file or index in it"));
    sandbox.sh("rm -r store; symidx store add stripped.deb modules.deb");
    assert_eq!(listed(&sandbox), ["net_a 9.9.9-test 1", "fs_b 9.9.9-test 1"]);
    assert_eq!(chain(&sandbox.ask("build-id:aaaaaaaa", "a_work")), ["a_work a.s:1"]);
}

#[test]
fn a_program_is_paired_with_its_debug_file_across_packages() {
    let (sandbox, leaf) = app("");
    let id = sandbox.build_id("app");
    sandbox.sh(&format!(
        "{DEB} {SPLIT}; mkdir -p main/usr/bin debug/usr/lib/debug; mv app main/usr/bin; mv app.debug debug/usr/lib/debug/x.debug
         deb main app.deb; deb debug app-dbgsym.ddeb; rm -r main debug; symidx store add app.deb app-dbgsym.ddeb"
    ));
    assert_eq!(listed(&sandbox), ["app - 1"]);
    assert!(sandbox.sh("symidx store list").contains("columns, segments"));
    assert_eq!(chain(&sandbox.ask(&format!("build-id:{id}"), &format!("{leaf:x}"))), LEAF_CHAIN);
}

#[test]
fn a_package_of_indexes_is_added_unless_they_are_damaged() {
    let sandbox = kernel();
    sandbox.sh(&format!(
        "{DEB} SYMIDX_STORE=good/usr/lib/symidx symidx store add --packaged k; deb good good.deb
         mkdir bad; cp k bad; printf '\\377\\376' | dd of=bad/k bs=1 seek=$(($(stat -c %s k) / 2)) conv=notrunc status=none; deb bad bad.deb"
    ));
    let error = sandbox.fails("symidx store add bad.deb");
    assert!(error.contains("bad.deb/") && error.contains("checksum"), "{error}");
    sandbox.sh(&format!("symidx store add good.deb; cmp {STORED} k"));
}

#[test]
fn no_path_in_a_package_leads_to_a_write() {
    let sandbox = kernel();
    let files = "find . -path ./store -prune -o -print | sort";
    sandbox.sh(&format!(
        r#"{DEB} mkdir -p temporary here/deep; ln -s "$PWD/here" tree/link
           deb tree up.deb -P --transform 's,^\.,../..,'; deb tree absolute.deb -P --transform "s,^\.,$PWD/here,"
           deb tree linked.deb --transform 's,^\./drivers,./link,'"#
    ));
    let before = sandbox.sh(files);
    sandbox.sh(&format!(
        "for name in up absolute linked; do
           rm -rf store; (export TMPDIR=$PWD/temporary; cd here/deep; symidx store add ../../$name.deb); cmp {STORED} k
         done"
    ));
    assert_eq!(sandbox.sh(files), before);
}

#[test]
fn a_damaged_package_is_named_and_changes_nothing() {
    let sandbox = kernel();
    let state = "find store -type f | sort | xargs sha256sum";
    let before = sandbox.sh(&format!("{DEB} deb tree k.deb; symidx store add vendor.ko >/dev/null; {state}"));
    let whole = sandbox.read("k.deb");
    let mut flipped = whole.clone();
    flipped[whole.len() - 100] ^= 1;
    let cuts =
        [0, 5, 30, 70, 100, whole.len() / 2, whole.len() - 2].map(|size| (&whole[..size], "truncated"));
    for (bytes, cause) in
        cuts.into_iter().chain([(&flipped[..], "package"), (b"<html>404", "did its download fail?")])
    {
        sandbox.write("bad.deb", bytes);
        for command in ["store add", "build-kernel"] {
            let error = sandbox.fails(&format!("symidx {command} bad.deb"));
            assert!(error.contains("bad.deb: ") && error.contains(cause), "{}: {error}", bytes.len());
        }
        assert_eq!(sandbox.sh(&format!("test ! -e kernel.symidx; {state}")), before);
    }
}

#[test]
fn a_package_past_a_limit_is_refused() {
    let sandbox = kernel();
    sandbox.sh(&format!(
        "{DEB} mkdir bomb; truncate -s 400M bomb/zeros; deb bomb bomb.deb; mkdir small; strip -g tree/fs_b.ko -o small/fs_b.ko
         deb small small.deb; deb small long.deb --transform \"s,fs_b,$(printf %05000d 0),\""
    ));
    for (command, cause) in [
        ("symidx store add bomb.deb", "bomb.deb: too large: it expands too far"),
        ("symidx store add long.deb", "long.deb: too large"),
        ("TMPDIR=/nowhere symidx store add small.deb", "small.deb: cannot unpack into /nowhere"),
    ] {
        let error = sandbox.fails(&format!("{CAPS} {command}"));
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn several_kernels_are_listed_and_a_release_picks_one() {
    let sandbox = kernel();
    add_second_kernel(&sandbox);
    sandbox.sh(&format!("{DEB} deb tree both.deb"));
    for input in ["tree", "both.deb"] {
        let error = sandbox.fails(&format!("symidx build-kernel {input}"));
        let all = format!("8.8.8-test ({input}/old/vmlinux), 9.9.9-test ({input}/vmlinux)");
        assert!(error.contains(&format!("several kernels: {all}; pick one with --release")), "{error}");
        for command in ["build-kernel", "store add"] {
            let error = sandbox.fails(&format!("symidx {command} {input} --release 7.0"));
            assert!(error.contains(&format!("no kernel 7.0, only {all}")), "{error}");
        }
        sandbox.sh(&format!("symidx build-kernel {input} --release 9.9.9-test -o - | cmp - k"));
        sandbox.sh(&format!("rm -rf store; symidx store add {input} --release 8.8.8-test"));
        assert_eq!(listed(&sandbox), ["vmlinux 8.8.8-test 2"]);
        sandbox.sh(&format!("symidx store add {input}"));
        assert_eq!(listed(&sandbox), ["vmlinux 9.9.9-test 3", "vmlinux 8.8.8-test 2"]);
    }
}

#[test]
fn what_a_bundle_does_not_take_is_added_apart() {
    let sandbox = kernel();
    add_second_kernel(&sandbox);
    sandbox.sh("rm tree/old/vmlinux; symidx store add tree");
    assert_eq!(listed(&sandbox), ["vmlinux 9.9.9-test 3", "fs_b 8.8.8-test 1"]);
    // The bundle that has more modules is the main one, and the other stays for its own.
    sandbox.sh("mkdir few; cp tree/vmlinux vendor.ko few; symidx store add few");
    assert_eq!(listed(&sandbox), ["vmlinux 9.9.9-test 3", "vmlinux 9.9.9-test 2", "fs_b 8.8.8-test 1"]);
    let error =
        sandbox.fails("rm -r store; head -c 200 vendor.ko >tree/cut.ko; symidx store add tree >added");
    assert!(error.contains("tree/cut.ko: truncated"), "{error}");
    assert_eq!(listed(&sandbox), ["vmlinux 9.9.9-test 3", "fs_b 8.8.8-test 1"]);
}

#[test]
fn a_kernel_without_a_banner_is_named_by_other_means() {
    let sandbox = kernel();
    let release = |arguments: &str| {
        sandbox.sh(&format!("rm -rf store; symidx build-kernel {arguments} -o out; symidx store add out >/dev/null; ls store/release || true"))
    };
    sandbox.sh("mkdir -p bare suse/boot; objcopy --only-keep-debug tree/vmlinux bare/vmlinux.debug; cp bare/vmlinux.debug suse/boot/vmlinux-6.4.0-1-default.debug");
    assert_eq!(release("bare"), "");
    assert_eq!(release("bare --release 6.4.0-2-default"), "6.4.0-2-default\n");
    assert_eq!(release("suse"), "6.4.0-1-default\n");
    assert_eq!(release("suse --release 6.4.0-2-default"), "6.4.0-2-default\n");
    assert_eq!(release("suse tree/drivers"), "9.9.9-test\n");
    sandbox.sh(
        "strip -g tree/vmlinux -o suse/boot/vmlinux-6.4.0-1-default; gzip suse/boot/vmlinux-6.4.0-1-default",
    );
    assert_eq!(release("suse"), "9.9.9-test\n");
    assert_eq!(chain(&sandbox.ask("out", "vfs_read")), ["vfs_read vmlinux.s:3"]);

    let error = sandbox.fails("symidx build-kernel bare tree/drivers --release 1.0");
    assert!(error.contains("net-a.ko: a module for kernel 9.9.9-test, not 1.0"), "{error}");
    assert!(
        sandbox
            .fails("symidx build tree/vmlinux --release 1.0")
            .contains("it is of kernel 9.9.9-test, not 1.0")
    );
}

#[test]
fn a_store_that_cannot_be_written_costs_one_error() {
    let error = kernel().fails("touch store; symidx store add tree");
    assert!(error.contains("store: File exists"), "{error}");
}

#[test]
fn stripped_modules_cost_a_few_warnings_and_a_later_bundle_serves_for_them() {
    let sandbox = kernel();
    let (added, warnings) = sandbox.sh_both(&format!(
        "{DEB} mkdir image; strip -g b.o; strip -g tree/fs_b.ko -o image/fs_b.ko
         for id in $(seq 10 23); do ld -r --build-id=0x$id b.o -o image/m$id.ko; done
         deb image image.deb; symidx store add image.deb image.deb"
    ));
    assert_eq!((added.lines().count(), warnings.lines().count()), (15, 11), "{warnings}");
    assert!(warnings.contains("no debug info for 5 more"), "{warnings}");
    let decoded = sandbox.sh("symidx store add tree; printf '%s\\n' 'CPU: 0 Not tainted 9.9.9-test #1' ' b_work+0x4/0x20 [fs_b]' | symidx decode");
    assert!(decoded.ends_with("b.s:1)\n"), "{decoded}");
}

#[test]
fn a_debug_file_that_is_given_serves_the_image_in_a_folder() {
    let sandbox = kernel();
    sandbox.sh(
        "mkdir boot; strip -g tree/vmlinux -o boot/vmlinux; symidx store add boot --debug-file tree/vmlinux",
    );
    assert_eq!(chain(&sandbox.ask("build-id:11111111", "vfs_read")), ["vfs_read vmlinux.s:3"]);
}

#[test]
fn many_programs_are_each_paired_with_their_debug_package() {
    let (sandbox, _) = app("");
    sandbox.sh(&format!(
        "{DEB} cc -O2 -g -c app.c; mkdir pool main debug
         for id in $(seq 1000 1044); do
           cc app.o -Wl,--build-id=0x$id -o app; objcopy --only-keep-debug app debug/app.debug; strip app -o main/app
           deb main pool/app$id.deb; deb debug pool/app$id-dbgsym.ddeb
         done
         symidx store add pool"
    ));
    // Only the program has the segments, and only its debug file the columns.
    assert_eq!(sandbox.sh("symidx store list").matches("columns, segments").count(), 45);
}

#[test]
fn only_a_few_packages_are_unpacked_at_a_time() {
    let (sandbox, _) = app("");
    sandbox.sh(&format!(
        "{DEB} mkdir pool main; cc -O2 -g -fPIC -c app.c
         for id in $(seq 1000 1199); do ld -shared app.o --build-id=0x$id -o main/app; deb main pool/$id.deb; done"
    ));
    // Each package that is held has a temporary file open.
    assert_eq!(sandbox.sh("ulimit -n 150; symidx store add pool").lines().count(), 200);
}
