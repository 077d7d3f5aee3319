//! Someone with a C compiler and no Rust, who has installed a release.

use super::checkout::VERSION;
use symidx_test_support::{Sandbox, hex};

const PROGRAM: &str = "\
int triple(int x) {
    return 3 * x;
}
int main(int argc, char **argv) { return triple(argc); }
";

const KERNEL: &str = r#"__attribute__((section(".init.text"))) void _stext(void) {}
void _start(void) {}
__attribute__((section("__param"))) char parameter;
const char linux_banner[] = "Linux version 6.1.0-test (a@b) (gcc 12) #1 SMP\n";
"#;

pub struct User<'a> {
    sandbox: &'a Sandbox,
    environment: String,
}

impl<'a> User<'a> {
    /// `prefix` is a folder in the sandbox, and becomes `$PREFIX`.
    pub fn new(sandbox: &'a Sandbox, prefix: &str) -> Self {
        sandbox.sh("mkdir tools; ln -s /usr/bin/* tools; rm -f tools/{cargo,rust,symidx}*");
        let environment = format!(
            "PREFIX=$PWD/'{prefix}'; export PATH=$PREFIX/bin:$PWD/tools HOME=$PWD; unset LD_LIBRARY_PATH MANPATH REPO"
        );
        Self { sandbox, environment }
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.sandbox.sh(&format!("{}; {script}", self.environment))
    }

    pub fn looks_up_a_line(&self) {
        assert_eq!(self.sh("symidx --version"), format!("symidx {VERSION}\n"));
        self.sandbox.write("program.c", PROGRAM);
        self.sh("cc -g -O1 program.c -o program; symidx build program -o program.symidx");
        let address = self.sandbox.nm("program", "triple");
        let answer = self.sh(&format!("rm program; symidx lookup program.symidx {address:#x}"));
        assert!(answer.contains("triple at ") && answer.contains("program.c:2:"), "{answer}");
    }

    /// `setup` makes pkg-config find the package, and sets `$LIBDIR`.
    pub fn links_both_libraries(&self, setup: &str) {
        let source = "\"$PREFIX/share/doc/symidx/bindings/c/examples/backtrace.c\"";
        let line = self.sh(&format!("grep -n '= backtrace(' {source} | cut -d: -f1"));
        for (package, is_shared) in [("symidx", true), ("symidx-static", false)] {
            let stack = self.sh(&format!(
                "{setup}; rm -rf store; cc -g -O2 {source} $(pkg-config --cflags --libs '{package} = {VERSION}') -o example
                 LD_LIBRARY_PATH=$LIBDIR ./example"
            ));
            let end = format!("/backtrace.c:{} (inlined)", line.trim());
            assert!(stack.lines().any(|at| at.starts_with("print_stack ") && at.ends_with(&end)), "{stack}");
            assert_eq!(self.sh("readelf -d example").contains("[libsymidx.so.1]"), is_shared);
        }
    }

    /// As for [`links_both_libraries`](Self::links_both_libraries).
    pub fn prints_a_crash(&self, setup: &str) {
        self.sandbox.write("crash.c", "#include <symidx_crash.h>\nint main(void) { return symidx_crash_install() + *(volatile int *)0; }");
        for libraries in [
            "$(pkg-config --libs symidx-crash)",
            "$LIBDIR/libsymidx_crash.a $LIBDIR/libsymidx.a -u symidx_symbolizer_new -lm",
        ] {
            let report = self.sh(&format!(
                "{setup}; cc -g crash.c $(pkg-config --cflags symidx-crash) {libraries} -o crash; symidx embed --strip crash
                 ulimit -c 0; ! LD_LIBRARY_PATH=$LIBDIR ./crash 2>&1"
            ));
            assert!(report.contains("crash.c:2:"), "{report}");
        }
    }

    pub fn reads_man_pages(&self) {
        let commands = self.sh(
            r"listed() { symidx $1 --help | sed -n '/^Commands:/,/^$/s/^  \([a-z][^ ]*\) .*/\1/p' | grep -vx help; }
              listed '' | sed s/^/symidx-/; listed store | sed s/^/symidx-store-/",
        );
        assert!(commands.contains("symidx-lookup\n") && commands.contains("symidx-store-gc\n"), "{commands}");
        let render = |name: &str| {
            let page = self.sh(&format!("man --warnings --no-justification {name} 2>warnings"));
            assert_eq!(self.sh("cat warnings"), "", "{name}");
            page
        };
        for name in commands.lines().chain(["install-kernel-bundle", "dh_symidx"]) {
            assert!(render(name).contains(&format!("{name} - ")), "{name}");
        }
        assert!(render("symidx").contains("SYMIDX_STORE"));
        let page = render("symidx-lookup");
        assert!(page.contains("symidx lookup ") && page.contains("--return-address"), "{page}");
        assert!(page.trim_end().lines().last().unwrap().starts_with(&format!("symidx {VERSION} ")), "{page}");
    }

    /// Each shell must find its script by itself, zsh in `$PREFIX/share/zsh/ZSH_FOLDER`.
    pub fn completes(&self, zsh_folder: &str) {
        let bash = self.sh(
            r#"set +euo pipefail; export XDG_DATA_DIRS=$PREFIX/share
               source /usr/share/bash-completion/bash_completion; _completion_loader symidx
               function=$(complete -p symidx | sed 's/.*-F \([^ ]*\).*/\1/')
               tab() { COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); $function symidx "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[*]}"; }
               tab symidx loo; tab symidx build-kernel --strip; tab symidx store gc --dry"#,
        );
        assert_eq!(bash, "lookup\n--strip-prefix\n--dry-run\n");
        let fish = self.sh("XDG_DATA_DIRS=$PREFIX/share fish -c 'complete -C \"symidx lookup --ret\"'");
        assert!(fish.starts_with("--return-address\t"), "{fish}");
        let zsh = self.sh(&format!(
            r#"zsh -fec 'fpath=($1 $fpath); autoload compinit; compinit -uD; autoload +X $_comps[symidx]; functions _symidx' \
                 zsh "$PREFIX/share/zsh/{zsh_folder}""#
        ));
        assert!(zsh.contains("--return-address"), "{zsh}");
    }

    /// Compiles a program that stands for a kernel as `tree/vmlinux`, and writes its `oops`.
    pub fn has_a_crashed_kernel(&self) {
        self.sandbox.write("linux/kernel.c", KERNEL);
        let size = self
            .sh("mkdir -p tree; cc -g -O0 -nostdlib -static -Wl,--build-id linux/kernel.c -o tree/vmlinux
             nm -S tree/vmlinux | awk '$4 == \"_start\" { print $2 }'");
        let header = "CPU: 0 PID: 1 Comm: init Not tainted 6.1.0-test #1";
        let size = hex(&size);
        self.sandbox
            .write("oops", format!("{header}\nRIP: 0010:_start+0x1/{size:#x}\nCode: 90 <0f> 0b c3\n"));
    }

    /// The kernel is found in the store, by the release that the oops gives.
    pub fn decodes_an_oops(&self) {
        self.has_a_crashed_kernel();
        self.sh("symidx build-kernel tree -o kernel.symidx; symidx store add kernel.symidx; rm -r tree kernel.symidx");
        assert_decoded(&self.sh("symidx decode --source linux --code <oops"));
    }

    /// The helpers find what they call.
    pub fn packages_a_bundle(&self) {
        self.has_a_crashed_kernel();
        self.sh(r#"dh_symidx -pk --sourcedir=tree; bash -n "$PREFIX/share/symidx/dkms.conf""#);
        let id = self.sandbox.build_id("tree/vmlinux");
        let answer =
            self.sh(&format!("SYMIDX_STORE=debian/k/usr/lib/symidx symidx lookup build-id:{id} _start"));
        assert!(answer.contains("kernel.c:2:"), "{answer}");
    }
}

#[track_caller]
pub fn assert_decoded(oops: &str) {
    for part in ["kernel.c:2)\n", ">     2 | void _start(void) {}\n", "ud2  <-- trapping instruction\n"] {
        assert!(oops.contains(part), "{oops}");
    }
}
