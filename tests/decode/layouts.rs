//! Which kernel the text is from, and where it was loaded.

use crate::fixture::{Kernel, LAYOUT, OFFSET_LINE, SLIDE, TEXT, header};

#[test]
fn the_slide_is_taken_from_the_end_of_each_panic() {
    let kernel = Kernel::new();
    let (leaf, link) = (kernel.address("leaf"), kernel.address("leaf") - SLIDE);
    kernel.check("k.symidx", &format!(
        "fn={leaf:#x}« (leaf at fs/leaf.c:10)»\n{OFFSET_LINE}\nfn={leaf:#x}\nfn={link:#x}« (leaf at fs/leaf.c:10)»\nKernel Offset: disabled\n"
    ));
    kernel.check("k.symidx", &format!("{OFFSET_LINE}\nfn={leaf:#x}« (leaf at fs/leaf.c:10)»\n"));
}

#[test]
fn no_slide_is_assumed_or_taken_from_another_boot_or_from_afar() {
    let kernel = Kernel::new();
    let (leaf, link) = (kernel.address("leaf"), kernel.address("leaf") - SLIDE);
    let banner = "Linux version 6.1.0-test (a@b) #1";
    for text in [
        format!("fn={link:#x}\n"),
        format!("fn={leaf:#x}\n{banner}\n{OFFSET_LINE}\n"),
        format!("{OFFSET_LINE}\n{banner}\nfn={leaf:#x}\n"),
        format!("fn={leaf:#x}\n{}{OFFSET_LINE}\n", "filler\n".repeat(200_000)),
    ] {
        assert!(kernel.check_warning("k.symidx", &text).contains("slide is unknown"));
    }
}

#[test]
fn the_bundle_is_found_by_release_or_build_id() {
    let kernel = Kernel::new();
    kernel.write("shift.c", "void shift(void) {}");
    kernel.build("other", "6.2.0-other", "shift.c -fdebug-prefix-map=/src/linux/fs=/src/linux/mm");
    kernel.sh("symidx store add k.symidx other.symidx");
    let (frame, id) = (kernel.call().frame(), kernel.build_id("k/vmlinux"));
    let report = |header: &str, folder: &str| {
        format!(
            "BUG: KASAN: x in {frame}« ({folder}/calls.c:32)»\n{header}\n {frame}« ({folder}/calls.c:32)»\n"
        )
    };
    kernel.check("", &(report(&header("6.1.0-test"), "fs") + &report(&header("6.2.0-other"), "mm")));
    kernel.check("", &report(&format!("CPU: 0 PID: 1 Comm: a Not tainted 6.9.9-renamed #1 {id}"), "fs"));
    kernel.check("", &report("# os release : 6.2.0-other", "mm"));

    let undecoded = |before: &str| kernel.check_warning("", &format!("{before}\n {frame}\n {frame}\n"));
    assert!(undecoded(&header("5.0.0")).contains("kernel 5.0.0: no bundle"));
    assert!(undecoded("").contains("does not say which kernel"));
    assert!(kernel.check_warning("", "text about nothing\n").contains("nothing was decoded"));
    kernel.check("--quiet", "text about nothing\n");
}

#[test]
fn a_mismatch_gives_a_warning_and_no_wrong_line() {
    let kernel = Kernel::new();
    let (frame, module) = (kernel.call().frame(), kernel.module_call().frame());
    let module_id = kernel.build_id("k/my-disk.ko");
    kernel.check("k.symidx", &format!("{module} [my_disk {module_id}]« (drivers/disk.c:72)»"));
    for (arguments, text) in [
        (
            "k.symidx",
            format!("WARNING: at {frame}\n{}\n {frame}\n {module} [my_disk]\n", header("6.1.1-test")),
        ),
        ("k.symidx", format!("{} {}\n {frame}\n", header("6.1.0-test"), "ab".repeat(20))),
        ("k.symidx", format!(" {module} [my_disk {}]\n", "ab".repeat(20))),
        ("k.symidx", " caller+0x4/0x999\n".into()),
        (LAYOUT, "Kernel Offset: 0x200000 from 0xffffffff81000000\n".into()),
    ] {
        let warnings = kernel.check_warning(arguments, &text);
        assert!(
            warnings.contains("does not match the log") && warnings.lines().count() == 1,
            "{text}: {warnings}"
        );
    }
    assert!(
        kernel.check_warning("k.symidx", " f+0x1/0x2 [nvidia]\n").contains("no index for the module nvidia")
    );
}

#[test]
fn relative_stacks_follow_module_loads() {
    let kernel = Kernel::new();
    let (call, module) = (kernel.call(), kernel.module_call().offset);
    let (offset, image) = (call.link - TEXT, format!("« (caller+{:#x} at fs/calls.c:32)»", call.offset));
    let disk = format!("« (disk_work+{module:#x} [my_disk] at drivers/disk.c:72)»");
    let load = |time: u32, base: u64| {
        format!(
            "a-1 [0] {time}.0: module_text_offsets: my_disk text_offset={base:#x} text_size=4096 init_offset=0x0 init_size=0"
        )
    };
    let (above, below) = (0x3f00_0000, 0x800_0000u64.wrapping_neg());
    let trace = format!(
        "a-1 [0] 1.0: <stack trace>\n => {offset:#x}{image}\n => _stext+{offset:#x}{image}\n => {first:#x}\n{}\n\
         a-1 [0] 3.0: <stack trace>\n => {first:#x}{disk}\na-1 [0] 4.0: module_free: my_disk\n\
         a-1 [0] 5.0: <stack trace>\n => {first:#x}\n{}\n\
         a-1 [0] 7.0: <stack trace>\n => {second:#x}{disk}\n => {first:#x}\n",
        load(2, above),
        load(6, below),
        first = above + module,
        second = below + module
    );
    for arguments in ["k.symidx", LAYOUT, "k.symidx --relative", "k.symidx --layout input"] {
        kernel.check(arguments, &trace);
    }
    kernel.check("k.symidx --relative", &format!("location={offset:#x}{image} length={offset:#x}\n"));
}

#[test]
fn last_boot_info_is_a_layout() {
    let kernel = Kernel::new();
    let leaf = kernel.address("leaf");
    kernel.write("later", format!("{:x}\t[kernel]\nffffffffc0800000\tmy_disk\n", TEXT + SLIDE));
    kernel.check("k.symidx --layout later", &format!(
        "fn={leaf:#x}« (leaf at fs/leaf.c:10)» fn=0xffffffffc0800000« (disk_work [my_disk] at drivers/disk.c:71)»"
    ));
    kernel.write("delta", "text delta:\t2097152\ndata delta:\t2097152\n");
    kernel.check(
        &format!("{LAYOUT} --layout delta"),
        &format!("fn={:#x}« (leaf at fs/leaf.c:10)»", leaf - 2097152),
    );
}

#[test]
fn nm_export_is_at_run_time_addresses() {
    let kernel = Kernel::new();
    let listing =
        kernel.sh(&format!("symidx export {LAYOUT} --layout '[my_disk]=0xffffffffc0800000' --format nm"));
    for line in [format!("{:x} T leaf", kernel.address("leaf")), "ffffffffc0800000 T disk_work".into()] {
        assert!(listing.lines().any(|found| found == line), "{line} in {listing}");
    }
    assert!(listing.lines().map(|line| &line[..16]).is_sorted());
}

#[cfg(target_arch = "x86_64")]
#[test]
fn the_slide_is_inferred_only_if_exactly_one_fits() {
    let kernel = Kernel::new();
    let (leaf, caller) = (kernel.address("leaf"), kernel.address("caller"));
    let marked = format!(
        "function={leaf:#x}« (leaf at fs/leaf.c:10)»\nfunction = {caller:#X}« (caller at fs/calls.c:31)»\n\
         function=0xffffffffc0800123 function=0x0 location=0xffffffff81fffff3\n"
    );
    assert!(kernel.check_warning("k.symidx --infer-slide", &marked).contains("slide 0x12400000 from 2"));
    assert_eq!(kernel.sh("cat input | symidx decode k.symidx --infer-slide"), marked.replace(['«', '»'], ""));

    // Two functions 2 MiB apart cannot be told from each other by one pointer.
    kernel.write("far.c", "void near(void) {}\n__asm__(\".skip 0x200000 - (. - near)\");\nvoid far(void) {}");
    kernel.build("wide", "6.1.0-wide", "far.c -fno-toplevel-reorder");
    for (index, text, message) in [
        ("wide", format!("function={:#x}\n", kernel.nm("wide/vmlinux", "near") + SLIDE), "2 slides fit"),
        ("k", format!("function={leaf:#x} function={:#x}\n", caller + 1), "no slide puts all 2"),
        ("k", "function=0xffffffffc0800000\n".into(), "no raw function pointer"),
    ] {
        let output = kernel
            .write("input", &text)
            .run(&format!("cat input | symidx decode {index}.symidx --infer-slide"));
        let errors = String::from_utf8_lossy(&output.stderr);
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), text.as_bytes()));
        assert!(errors.contains(message), "{errors}");
    }
}
