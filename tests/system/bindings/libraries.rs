//! The libraries as they are installed, from C and from Go.

use symidx_test_support::{Sandbox, cargo, corpus, guest};

pub const ENVIRONMENT: &str = "export PKG_CONFIG_PATH=$PWD/usr/lib/pkgconfig LD_LIBRARY_PATH=$PWD/usr/lib";
const INSTALL: &str = r#""$REPO/bindings/c/install" --from "$(dirname "$(command -v symidx)")""#;
const SANITIZE: &str = "-g -O2 -fsanitize=address,undefined -fno-sanitize-recover=all";

/// Installs the libraries where [`ENVIRONMENT`] finds them.
pub fn install(sandbox: &Sandbox) {
    cargo::build("system", "--lib");
    sandbox.sh(&format!("{INSTALL} --prefix usr"));
}

fn installed() -> Sandbox {
    let sandbox = Sandbox::default();
    install(&sandbox);
    sandbox
}

/// Whether `output` has the line `FUNCTION …/FILE:LINE`, where that line of the file holds `text`.
fn has_frame(sandbox: &Sandbox, output: &str, function: &str, file: &str, text: &str) -> bool {
    let line = sandbox.sh(&format!("grep -nF '{text}' \"$REPO/{file}\" | cut -d: -f1"));
    let end = format!("/{}:{}", file.rsplit('/').next().unwrap(), line.trim());
    output.lines().any(|frame| {
        frame.starts_with(&format!("{function} ")) && frame.trim_end_matches(" (inlined)").ends_with(&end)
    })
}

#[test]
fn the_c_example_runs_under_address_sanitizer_with_either_library() {
    let (sandbox, source) = (installed(), "bindings/c/examples/backtrace.c");
    for (package, is_shared) in [("symidx", true), ("symidx-static", false)] {
        let output = sandbox.sh(&format!(
            "{ENVIRONMENT}; rm -rf store; cc {SANITIZE} \"$REPO/{source}\" $(pkg-config --cflags --libs {package}) -o example; ./example"
        ));
        assert!(has_frame(&sandbox, &output, "print_stack", source, "= backtrace("), "{output}");
        assert!(has_frame(&sandbox, &output, "main", source, "status = print_stack("), "{output}");
        assert_eq!(sandbox.sh("readelf -d example").contains("[libsymidx.so.1]"), is_shared);
    }
}

/// `compile` is a compiler with its flags, and `link` names the library.
fn run_contracts(sandbox: &Sandbox, compile: &str, link: &str) {
    for name in ["contract", "contract_agent"] {
        let source = format!("\"$REPO/tests/system/bindings/{name}.c\"");
        // The programs index themselves, which takes minutes with a sanitized library's 200,000 symbols in them.
        let (_, errors) = sandbox.sh_both(&format!(
            "{ENVIRONMENT}; {compile} {source} {link} -pthread -o {name}
             objcopy -w -N '_R*' -N '_ZN*17h*E' -N 'GCC_except*' {name}; ./{name}"
        ));
        assert_eq!(errors, "");
    }
}

#[test]
fn the_c_interface_keeps_its_contract() {
    run_contracts(&installed(), &format!("cc {SANITIZE}"), "$(pkg-config --cflags --libs symidx)");
}

/// A sanitizer sees inside the library only if that and Rust's own are compiled for it.
#[test]
#[ignore = "longer suite"]
fn the_contract_holds_with_the_library_itself_under_each_sanitizer() {
    for sanitizer in ["thread", "address"] {
        let sandbox = Sandbox::default();
        let library = sandbox.sh(&format!(r#""$REPO/scripts/sanitized-library" {sanitizer}"#));
        let compile =
            format!("clang-22 -g -O1 -Wl,--build-id -fsanitize={sanitizer} -I\"$REPO/bindings/c/include\"");
        run_contracts(
            &sandbox,
            &compile,
            &format!("'{}' -fuse-ld=lld -Wl,--gc-sections -lm -ldl", library.trim()),
        );
    }
}

#[test]
fn the_shared_library_exports_what_the_header_declares() {
    let sandbox = installed();
    let declared = sandbox.sh("grep -o 'symidx_[a-z_]*(' usr/include/symidx.h | tr -d '(' | sort -u");
    assert_eq!(sandbox.sh("nm -Dj --defined-only usr/lib/libsymidx.so | sort"), declared);
}

#[test]
fn installing_can_be_staged() {
    cargo::build("system", "--lib");
    let sandbox = Sandbox::default();
    let flags = sandbox.sh(&format!(
        "DESTDIR=stage {INSTALL} --prefix '/opt/a b' --libdir /opt/lib64
         test -f 'stage/opt/a b/include/symidx.h' -a -f stage/opt/lib64/libsymidx.so
         PKG_CONFIG_PATH=stage/opt/lib64/pkgconfig pkg-config --cflags --libs 'symidx = {}'",
        env!("CARGO_PKG_VERSION")
    ));
    assert_eq!(flags.trim(), r"-I/opt/a\ b/include -L/opt/lib64 -lsymidx");
    assert_eq!(sandbox.run(&format!("{INSTALL} --prefix")).status.code(), Some(2));
}

#[test]
fn the_go_tests_pass_under_the_race_detector_and_the_example_runs() {
    let sandbox = installed();
    let in_go = |script: &str| {
        sandbox.sh(&format!(
            "{ENVIRONMENT}; export HERE=$PWD GOFLAGS=-buildvcs=false; cd \"$REPO/bindings/go\"; {script}"
        ))
    };
    println!("{}", in_go("GODEBUG=cgocheck=2 go test -race -v ."));
    let output =
        in_go("go build -tags symidx_static -o $HERE/example ./example; LD_LIBRARY_PATH= $HERE/example");
    assert!(
        has_frame(&sandbox, &output, "main.main", "bindings/go/example/main.go", "runtime.Callers("),
        "{output}"
    );
}

#[test]
fn the_rust_example_runs() {
    let sandbox = Sandbox::default();
    cargo::build("system", "--example backtrace");
    let output = sandbox.sh(r#""$(dirname "$(command -v symidx)")/examples/backtrace""#);
    assert!(
        output.lines().any(|frame| frame.contains("main ") && frame.contains("examples/backtrace.rs:")),
        "{output}"
    );
}

/// Linux 6.1 also has no `PROCMAP_QUERY`.
#[test]
fn a_real_kernel_is_symbolized_as_modules_load_and_addresses_are_hidden() {
    let sandbox = installed();
    let debug = corpus::package(&format!("{}-dbg", corpus::KERNEL_6_1));
    let module = sandbox.sh(&format!("find '{debug}' -name loop.ko"));
    sandbox.sh(&format!(
        "{ENVIRONMENT}; mkdir -p guest/bin
         cc -O2 \"$REPO/tests/system/bindings/guest.c\" $(pkg-config --cflags --libs symidx-static) -Wl,--gc-sections -o agent
         SYMIDX_STORE=guest/store symidx store add '{}'",
        module.trim()
    ));
    guest::install(&sandbox, "./agent");
    let script =
        "export SYMIDX_STORE=/store; agent >shown; echo 2 >/proc/sys/kernel/kptr_restrict; agent >hidden";
    guest::boot(&sandbox, corpus::KERNEL_6_1, "MODULES=loop", script);
    let [shown, hidden] =
        ["out/shown", "out/hidden"].map(|name| String::from_utf8(sandbox.read(name)).unwrap());
    let user = "agent main -\n- - unmapped\n";
    assert_eq!(shown, format!("kernel -\nvmlinux vfs_write -\n{user}loop lo_ioctl loop.c\n{user}"));
    assert_eq!(
        hidden,
        format!("kernel addresses_hidden\n{}", format!("- - addresses_hidden\n{user}").repeat(2))
    );
}
