//! Finding a kernel and its modules by what a log says: in a store, on a server, or in a folder.

use crate::fixture::{Kernel, header};

const RELEASE: &str = "6.1.0-test";

/// Builds `folder/NAME.ko` for `release`. Its function `disk_work` calls at `file`:72. `extra` changes its size.
fn module(kernel: &Kernel, path: &str, release: &str, file: &str, extra: &str) -> String {
    kernel.sh(&format!(
        r#"mkdir -p "$(dirname {path})"
           {{ sed 's,drivers/disk.c,{file},; s,state = 1;,state = 1; {extra},' "$REPO/tests/decode/sources/module.c"
              echo 'void last(void) {{}}'
              echo 'char info[] __attribute__((section(".modinfo"))) = "vermagic={release} SMP";'; }} >module.c
           cc -g -O0 -fPIE -fno-stack-protector -nostdlib -r -Wl,--build-id module.c -o {path}"#
    ));
    kernel.before_line(path, "disk_work", 73).frame()
}

/// A log with a frame of the image and one of a module, marked with what decoding adds.
fn log(kernel: &Kernel, module_frame: &str, note: &str) -> String {
    format!(
        "{}\nCall Trace:\n {}« (fs/calls.c:32)»\n {module_frame}{note}\n",
        header(RELEASE),
        kernel.call().frame()
    )
}

fn vendor_log(kernel: &Kernel, frame: &str) -> String {
    log(kernel, &format!("{frame} [ven_dor]"), "« (vendor.c:72)»")
}

#[test]
fn a_module_in_the_store_is_found_by_its_name_and_release() {
    let kernel = Kernel::new();
    let frame = module(&kernel, "new/ven-dor.ko", RELEASE, "vendor.c", "");
    module(&kernel, "other/ven-dor.ko", "6.2.0-test", "other.c", "");
    kernel.sh("symidx store add k other/ven-dor.ko; symidx lookup new/ven-dor.ko disk_work");
    let warning = kernel.check_warning("", &log(&kernel, &format!("{frame} [ven_dor]"), ""));
    assert!(
        warning.contains("no index for the module ven_dor; run `symidx store add ven_dor.ko`"),
        "{warning}"
    );
    assert_eq!(warning.lines().count(), 1);

    kernel.sh("symidx store add new/ven-dor.ko; symidx store gc");
    kernel.check("", &vendor_log(&kernel, &frame));
    kernel.check("k.symidx", &vendor_log(&kernel, &frame));

    // Of the builds with that name, the sizes pick one.
    module(&kernel, "newer/ven-dor.ko", RELEASE, "newer.c", "state = 2;");
    kernel.sh("symidx store add newer/ven-dor.ko");
    kernel.check("", &vendor_log(&kernel, &frame));
    assert_eq!(kernel.sh("symidx store gc --max-size 0 >/dev/null; find store/release -mindepth 1"), "");
}

#[test]
fn a_folder_of_modules_is_searched_first() {
    let kernel = Kernel::new();
    let frame = module(&kernel, "dkms/6.1/ven-dor.ko", RELEASE, "vendor.c", "");
    module(&kernel, "dkms/6.2/ven-dor.ko", "6.2.0-test", "other.c", "");
    let id = kernel.build_id("dkms/6.1/ven-dor.ko");
    kernel.sh("cd dkms; strip -g 6.1/ven-dor.ko -o ven-dor.ko; gzip 6.1/ven-dor.ko; mkdir ../links; ln -s ../dkms/6.1/ven-dor.ko.gz ../links");
    for modules in ["dkms", "links", "dkms/6.2 --modules dkms/6.1/ven-dor.ko.gz"] {
        kernel.check(&format!("k.symidx --modules {modules}"), &vendor_log(&kernel, &frame));
    }
    kernel.check(
        "k.symidx --modules dkms",
        &log(&kernel, &format!("{frame} [ven_dor {id}]"), "« (vendor.c:72)»"),
    );
    for (modules, id, why) in [
        ("dkms/6.2", "", "is for kernel 6.2.0-test"),
        ("dkms", &*format!(" {}", "5".repeat(40)), "is another build"),
    ] {
        let warning = kernel.check_warning(
            &format!("k.symidx --modules {modules}"),
            &log(&kernel, &format!("{frame} [ven_dor{id}]"), ""),
        );
        assert!(warning.contains(&format!("dkms/6.2/ven-dor.ko {why}")), "{warning}");
    }
    assert!(kernel.fails("symidx decode --modules absent").contains("absent: No such file"));

    let frame = module(&kernel, "updates/my-disk.ko", RELEASE, "update.c", "");
    kernel.check(
        "k.symidx --modules updates",
        &log(&kernel, &format!("{frame} [my_disk]"), "« (update.c:72)»"),
    );
    kernel.sh("mkdir installed; strip -g k/my-disk.ko -o installed/my-disk.ko");
    kernel.check(
        "k.symidx --modules installed",
        &log(&kernel, &format!("{frame} [my_disk]"), "« (drivers/disk.c:72)»"),
    );
}

#[test]
fn sizes_tell_a_bundles_module_from_one_that_replaces_it() {
    let kernel = Kernel::new();
    let replacing = module(&kernel, "updates/my-disk.ko", RELEASE, "update.c", "state = 2;");
    module(&kernel, "k/my-disk.ko", RELEASE, "drivers/disk.c", "");
    kernel.sh("symidx store add k updates/my-disk.ko");
    kernel.check("", &log(&kernel, &format!("{replacing} [my_disk]"), "« (update.c:72)»"));
    let bundled = format!("{} [my_disk]", kernel.module_call().frame());
    kernel.check("", &log(&kernel, &bundled, "« (drivers/disk.c:72)»"));

    module(&kernel, "updates/my-disk.ko", RELEASE, "alike.c", "");
    kernel.sh("symidx store add updates/my-disk.ko");
    let (decoded, _) = kernel.decode("", &format!("{}\n {bundled}\n", header(RELEASE)));
    assert!(decoded.contains("drivers/disk.c:72") && decoded.contains("alike.c:72"), "{decoded}");
}

#[test]
fn an_empty_store_is_filled_from_a_server() {
    let kernel = Kernel::new();
    let frame = module(&kernel, "ven-dor.ko", RELEASE, "vendor.c", "");
    let marked = vendor_log(&kernel, &frame);
    kernel.write("log", marked.split(['«', '»']).step_by(2).collect::<String>());
    kernel.sh("SYMIDX_STORE=served symidx store add k ven-dor.ko; mkdir empty");
    let decode = |servers: &str| kernel.sh_both(&format!("SYMIDX_URLS=\"{servers}\" symidx decode <log"));

    let (_, warning) = decode("file://$PWD/empty");
    let advice = "or at SYMIDX_URLS; run `symidx store add` on its debug package or build tree";
    assert!(
        warning.contains(RELEASE) && warning.contains(advice) && warning.lines().count() == 1,
        "{warning}"
    );
    assert_eq!(
        decode("file://$PWD/empty file://$PWD/served"),
        (marked.replace(['«', '»'], ""), String::new())
    );
    kernel.check("", &marked);
}

#[test]
fn a_missing_kernels_message_has_the_command_for_its_distribution() {
    let kernel = Kernel::new();
    let text = format!("{}\n {}\n f+0x1/0x2 [absent]\n", header("6.1.0-9-amd64"), kernel.call().frame());
    let warning = kernel.check_warning("", &text);
    assert!(
        warning.contains("`apt-get download linux-image-6.1.0-9-amd64-dbg && symidx store add "),
        "{warning}"
    );
    assert_eq!(warning.lines().count(), 1);
}

#[test]
fn two_stored_builds_that_fit_are_both_shown() {
    let kernel = Kernel::new();
    let frame = module(&kernel, "one/ven-dor.ko", RELEASE, "one.c", "");
    module(&kernel, "two/ven-dor.ko", RELEASE, "two.c", "");
    kernel.sh("symidx store add k one/ven-dor.ko; symidx store add two/ven-dor.ko");
    let warning = kernel.check_warning(
        "",
        &log(&kernel, &format!("{frame} [ven_dor]"), "« (ambiguous: one.c:72; or two.c:72)»"),
    );
    assert!(warning.contains("--modules"), "{warning}");
}
