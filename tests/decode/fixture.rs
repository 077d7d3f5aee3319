use std::ops::Deref;
use symidx_test_support::{Sandbox, hex};

pub const TEXT: u64 = 0xffff_ffff_8100_0000;
pub const SLIDE: u64 = 0x1240_0000;
pub const OFFSET_LINE: &str = "Kernel Offset: 0x12400000 from 0xffffffff81000000 \
                               (relocation range: 0xffffffff80000000-0xffffffffbfffffff)";
pub const LAYOUT: &str = "k.symidx --layout _stext=0xffffffff93400000";

/// A sandbox with `k.symidx`, a bundle of release 6.1.0-test with the module `my-disk`.
pub struct Kernel(Sandbox);

/// The place after a call.
pub struct Return {
    pub name: &'static str,
    pub offset: u64,
    pub size: u64,
    pub link: u64,
}

impl Return {
    /// As an oops has it.
    pub fn frame(&self) -> String {
        format!("{}+{:#x}/{:#x}", self.name, self.offset, self.size)
    }

    pub fn address(&self) -> u64 {
        self.link + SLIDE
    }
}

impl Deref for Kernel {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Kernel {
    pub fn new() -> Self {
        let kernel = Self(Sandbox::default());
        kernel.build("k", "6.1.0-test", "");
        kernel
    }

    /// Builds the tree `name` and its bundle. `extra` is more for the compiler's command line.
    pub fn build(&self, name: &str, release: &str, extra: &str) {
        self.write("start.s", ".text\n.globl _text, _stext\n_text: _stext: .skip 64\n.section .note.GNU-stack,\"\"\n").sh(&format!(
            r#"mkdir {name}; flags='-g -O0 -fPIE -fno-stack-protector -nostdlib'
               cc $flags -static -DRELEASE='"{release}"' start.s "$REPO/tests/decode/sources/kernel.c" {extra} \
                  -Wl,--build-id,-e,leaf,-Ttext={TEXT:#x},-Ttext-segment={:#x} -o {name}/vmlinux
               cc $flags -r -Wl,--build-id "$REPO/tests/decode/sources/module.c" -o {name}/my-disk.ko
               symidx build-kernel {name} -o {name}.symidx"#,
            TEXT - 0x10_0000
        ));
    }

    /// Where `line` starts in `name`, by GNU addr2line. Each line that is asked for follows a call.
    pub fn before_line(&self, file: &str, name: &'static str, line: u32) -> Return {
        let listed = self.sh(&format!("nm -S {file} | grep ' {name}$'"));
        let [start, size] = [0, 1].map(|column| hex(listed.split(' ').nth(column).unwrap()));
        let addresses: Vec<_> = (start..start + size).map(|address| format!("{address:x}")).collect();
        let lines = self.sh(&format!("addr2line -e {file} {}", addresses.join(" ")));
        let offset = lines.lines().position(|found| found.ends_with(&format!(":{line}"))).unwrap() as u64;
        Return { name, offset, size, link: start + offset }
    }

    /// The return from the call at fs/calls.c:32.
    pub fn call(&self) -> Return {
        self.before_line("k/vmlinux", "caller", 33)
    }

    /// The return from the call at drivers/disk.c:72.
    pub fn module_call(&self) -> Return {
        self.before_line("k/my-disk.ko", "disk_work", 73)
    }

    pub fn address(&self, name: &str) -> u64 {
        self.nm("k/vmlinux", name) + SLIDE
    }

    /// The output and the warnings.
    #[track_caller]
    pub fn decode(&self, arguments: &str, text: &str) -> (String, String) {
        self.write("input", text).sh_both(&format!("symidx decode {arguments} <input"))
    }

    /// `marked` is the output, with what must be added between « and ». There must be no warning.
    #[track_caller]
    pub fn check(&self, arguments: &str, marked: &str) {
        assert_eq!(self.check_warning(arguments, marked), "");
    }

    /// Returns the warnings.
    #[track_caller]
    pub fn check_warning(&self, arguments: &str, marked: &str) -> String {
        let input: String = marked.split(['«', '»']).step_by(2).collect();
        let (output, warnings) = self.decode(arguments, &input);
        let expected = marked.replace(['«', '»'], "");
        for (line, expected) in output.split('\n').zip(expected.split('\n')) {
            assert_eq!(line, expected, "{warnings}");
        }
        assert_eq!(output, expected);
        warnings
    }
}

pub fn header(release: &str) -> String {
    format!("CPU: 0 PID: 1 Comm: a b Tainted: G        W  O       {release} #1 SMP")
}
