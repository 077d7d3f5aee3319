//! From packages that dpkg-deb and rpmbuild made, and from a server, to a real panic's lines.

use crate::servers::serve_files;
use crate::toolchains::sources;
use symidx_test_support::corpus::{KERNEL_6_12, bundle, package, vmlinux};
use symidx_test_support::{Sandbox, chain, guest, json_lines};

/// `rpm FOLDER FILE PAYLOAD` packs a folder as it is.
const RPM: &str = r#"rpm() {
    printf '%s\n' 'Name: files' 'Version: 1' 'Release: 1' 'Summary: files' 'License: MIT' 'AutoReqProv: no' '%description' '%install' \
        "cp -a '$(realpath "$1")'/. %{buildroot}" '%files' '/*' >files.spec
    rpmbuild --quiet -bb files.spec -D "_topdir $PWD/rpmbuild" -D "_rpmdir $PWD" -D "_rpmfilename $2" -D "_binary_payload $3" \
        -D '__os_install_post %{nil}' -D '_build_id_links none' -D 'debug_package %{nil}' -D '__spec_install_post %{nil}' >&2
};"#;

fn release() -> String {
    vmlinux(KERNEL_6_12).rsplit_once("/vmlinux-").unwrap().1.into()
}

/// Leaves `module/faulty.ko`, and in `oops` its panic, with no other word of the boot than the release.
fn real_panic() -> Sandbox {
    let (sandbox, release) = (sources(), release());
    let headers = package(&format!("headers-{release}"));
    sandbox.sh(&format!(
        "mkdir -p module guest; mv faulty.c module; echo 'obj-m := faulty.o' >module/Kbuild
         cp -as {headers}/usr/src/linux-headers-{release} headers
         make -s -C headers -f {headers}/usr/src/linux-headers-*-common/Makefile M=$PWD/module CONFIG_DEBUG_INFO_BTF_MODULES= modules >&2
         strip -g module/faulty.ko -o guest/faulty.ko"
    ));
    guest::boot(&sandbox, KERNEL_6_12, "CRASH=/faulty.ko", "");
    sandbox.sh("sed -n '/Kernel panic/,/<.TASK>/p' out/console.txt >oops");
    sandbox
}

#[test]
fn every_compression_of_either_kind_of_package_is_read() {
    let sandbox = sources();
    // dwz leaves a link that climbs out of the debug file's folder, as in Fedora's packages.
    sandbox.sh(&format!(
        r#"{RPM} mkdir -p root/usr/{{bin,lib/debug/{{.dwz,usr/bin}}}}; cd root/usr/lib/debug/usr/bin; top=$OLDPWD
           gcc -O2 -g -fno-ipa-icf $top/{{one,two}}.c -o a; gcc -O1 -g $top/{{one,two}}.c -o b; dwz -r -m ../../.dwz/common a b
           for name in a b; do objcopy --only-keep-debug $name $name.debug; strip $name; mv $name $top/root/usr/bin; done
           cd $top; ln root/usr/bin/a root/usr/bin/hard; ln -s a root/usr/bin/soft; touch root/usr/empty
           for payload in w1.gzdio w1.bzdio w1.xzdio w1T2.xzdio w1.lzdio w3.zstdio w0.ufdio; do rpm root $payload.rpm $payload; done
           SYMIDX_STORE=expected symidx store add root
           mkdir root/DEBIAN; printf '%s\n' 'Package: files' 'Version: 1' 'Architecture: all' 'Maintainer: x' 'Description: x' >root/DEBIAN/control
           for method in gzip xz zstd none; do dpkg-deb -Z$method -b root $method.deb; done"#
    ));
    for name in sandbox.sh("ls *.rpm *.deb").lines() {
        let (added, warnings) = sandbox.sh_both(&format!("rm -rf store; symidx store add {name}"));
        assert_eq!((added.lines().count(), &*warnings), (2, ""), "{name}");
        for file in ["a", "b"] {
            let id = sandbox.build_id(&format!("root/usr/bin/{file}"));
            let rows = |store: &str| {
                sandbox.sh(&format!("SYMIDX_STORE={store} symidx find build-id:{id} '*' --json | sed 's/\"module\":\"[a-z]*\"//'"))
            };
            assert_eq!(rows("store"), rows("expected"), "{name}");
            assert_eq!(chain(&sandbox.ask(&format!("build-id:{id}"), "twin_b")), ["twin_b two.c:10"]);
        }

        let whole = sandbox.read(name);
        for size in [50, 200, whole.len() / 2, whole.len() - 10] {
            let error = sandbox.write("cut", &whole[..size]).fails("rm -rf store; symidx store add cut");
            assert!(error.contains("cut: ") && error.contains("truncated"), "{name} at {size}: {error}");
            assert!(!sandbox.path("store").exists());
        }
    }
}

/// The module's frames have the lines of its source. `architectures/panic.rs` checks each line of an image's.
fn assert_decodes(sandbox: &Sandbox, environment: &str, arguments: &str) {
    let (lines, warnings) = sandbox.sh_both(&format!("{environment} symidx decode --json {arguments} <oops"));
    assert_eq!(warnings, "");
    let lines = json_lines(&lines);
    let sites = lines.iter().filter(|line| !line["text"].as_str().unwrap().contains(" ? "));
    let chains: Vec<_> = sites
        .flat_map(|line| line["sites"].as_array().cloned().unwrap_or_default())
        .map(|site| chain(&site).join(", "))
        .collect();
    for wanted in [
        "give_up faulty.c:6, check faulty.c:12",
        "faulty_init faulty.c:21",
        "panic panic.c:",
        "do_one_initcall main.c:",
    ] {
        assert!(chains.iter().any(|chain| chain.starts_with(wanted)), "{wanted} is not in {chains:?}");
    }
}

#[test]
fn a_panic_in_an_out_of_tree_module_decodes_from_a_server() {
    let sandbox = real_panic();
    sandbox.sh(&format!("mkdir files; cp {} module/faulty.ko files", bundle(KERNEL_6_12)));
    let (url, server) = serve_files(&sandbox);
    assert_decodes(&sandbox, &format!("SYMIDX_URLS={url}"), "");
    drop(server);
    assert_decodes(&sandbox, "", "");

    let (_, warning) = sandbox.sh_both("rm -r store; symidx decode <oops");
    assert!(warning.contains(&format!("apt-get download linux-image-{}-dbg", release())), "{warning}");
    assert_decodes(&sandbox, "", &format!("{} --modules module", bundle(KERNEL_6_12)));
}

#[test]
#[ignore = "longer suite"]
fn a_real_kernels_packages_give_its_bundle() {
    let (sandbox, release) = (real_panic(), release());
    // As in Fedora's: the image lies among the modules, and their names end in .debug.
    sandbox.sh(&format!(
        r#"{RPM} ln -s {}/*.deb kernel.deb; modules=root/usr/lib/debug/lib/modules/{release}; mkdir -p $modules; cp {} $modules/vmlinux
           find {} -type f -name '*.ko' -printf '%p %f\n' | while read -r path name; do cp $path $modules/$name.debug; done
           rpm root kernel.rpm w3T2.zstdio; rm -r root rpmbuild"#,
        package(&format!("deb-{release}")),
        vmlinux(KERNEL_6_12),
        package(&format!("{KERNEL_6_12}-dbg"))
    ));
    for name in ["kernel.deb", "kernel.rpm"] {
        let state = "find store -type f | sort | xargs sha256sum";
        let before =
            sandbox.sh(&format!("rm -rf store; symidx store add module/faulty.ko >/dev/null; {state}"));
        let error = sandbox.fails(&format!("head -c -1000 {name} >cut-{name}; symidx store add cut-{name}"));
        assert!(error.contains(&format!("cut-{name}: ")) && error.contains("truncated"), "{error}");
        assert_eq!(sandbox.sh(state), before);

        sandbox.sh(&format!(
            "symidx store add {name}; cmp store/buildid/$(cat store/release/{release}/v1.bundle)/v1.symidx {}",
            bundle(KERNEL_6_12)
        ));
        assert_decodes(&sandbox, "", "");
    }
}

/// rpmbuild strips the files itself, and gives the debug files names of its own.
#[test]
fn rpmbuilds_own_debuginfo_package_gives_a_bundle() {
    let sandbox = Sandbox::default();
    sandbox.sh(
        r#"mkdir -p files/{boot,lib/modules/6.1.0-test}; flags='-g -fPIE -fno-stack-protector -nostdlib -Wl,--build-id'
           cc $flags -static -DRELEASE='"6.1.0-test"' "$REPO/tests/decode/sources/kernel.c" -Wl,-e,leaf -o files/boot/vmlinux-6.1.0-test
           cc $flags -r "$REPO/tests/decode/sources/module.c" -o files/lib/modules/6.1.0-test/my-disk.ko; chmod -R +x files
           printf '%s\n' 'Name: kernel' 'Version: 6.1' 'Release: 7' 'Summary: x' 'License: MIT' 'AutoReqProv: no' '%description' \
             '%debug_package' '%prep' '%setup -cT' '%install' "cp -a $PWD/files/. %{buildroot}" '%files' /boot /lib >kernel.spec
           rpmbuild --quiet -bb kernel.spec -D "_topdir $PWD/rpmbuild" -D "_rpmdir $PWD" -D '_rpmfilename %%{NAME}.rpm' >&2
           rpm -qlp kernel-debuginfo.rpm | grep -F my-disk.ko-6.1-7"#,
    );
    for packages in ["kernel-debuginfo.rpm", "kernel.rpm kernel-debuginfo.rpm"] {
        let added = sandbox.sh(&format!("rm -rf store; symidx store add {packages}"));
        assert!(added.lines().count() == 1 && added.ends_with(" of 6.1.0-test\n"), "{added}");
        let decoded = sandbox.sh("printf '%s\\n' 'CPU: 0 Not tainted 6.1.0-test #1' 'RIP: 0010:disk_work+0x1 [my_disk]' | symidx decode");
        assert!(decoded.contains("drivers/disk.c:71)"), "{decoded}");
    }
}
