//! Indexes in the files of real linkers, and the readers that need more than a C compiler.

use symidx_test_support::{Sandbox, chain, corpus};

const SOURCES: &str = r#"
    echo 'int base = 3; int triple(int x) { return base * x; }' >lib.c
    echo 'int triple(int); int main(void) { return triple(2) - 6; }' >app.c"#;

/// What `eu-elflint` has against a file, less the numbers and the names of its sections.
fn complaints(sandbox: &Sandbox, file: &str) -> Vec<String> {
    let text = sandbox.sh(&format!(
        "{{ eu-elflint --gnu-ld -q {file} || true; }} | sed 's/note section:.*//' | tr -d '0-9 '"
    ));
    text.lines().map(String::from).collect()
}

fn assert_embeds(sandbox: &Sandbox, file: &str, run: &str, function: &str) {
    // A static program's relocations name its symbol table, so they get a complaint after any stripping.
    sandbox.sh(&format!("strip {file} -o stripped"));
    let of_strip = complaints(sandbox, "stripped")
        .into_iter()
        .filter(|it| it.ends_with("relocation:invalidsymbolindex"));
    let before = (
        [complaints(sandbox, file), of_strip.collect()].concat(),
        sandbox.build_id(file),
        chain(&sandbox.ask(file, function)),
    );
    assert!(before.2.last().unwrap().contains(':'), "{before:?}");
    for flags in ["", "--strip"] {
        sandbox.sh(&format!("rm -rf store; symidx embed {file} {flags}; cp {file} once; symidx embed {file} {flags}; cmp {file} once; {run}"));
        let new = Vec::from_iter(complaints(sandbox, file).into_iter().filter(|it| !before.0.contains(it)));
        assert!(new.is_empty(), "{file} {flags}: {new:?}");
        assert_eq!((&sandbox.build_id(file), &chain(&sandbox.ask(file, function))), (&before.1, &before.2));
    }
    assert!(!sandbox.sh(&format!("readelf -SW {file}")).contains("debug_info"));
}

#[test]
fn the_files_of_each_linker_still_run_and_pass_elflint() {
    for compiler in ["gcc -fuse-ld=bfd", "gcc -fuse-ld=gold", "clang-22 -fuse-ld=lld", "gcc -fuse-ld=mold"] {
        let sandbox = Sandbox::default();
        sandbox.sh(&format!(
            "{SOURCES}; cc() {{ {compiler} -g -O2 -Wl,--build-id \"$@\"; }}
             cc -shared -fPIC lib.c -o lib.so; cc app.c ./lib.so -o app; cc -static app.c lib.c -o static
             cp app patched; patchelf --set-rpath /a/long/path/that/needs/a/new/segment patched"
        ));
        assert_embeds(&sandbox, "lib.so", "./app", "triple");
        for program in ["app", "static", "patched"] {
            assert_embeds(&sandbox, program, &format!("./{program}"), "main");
        }
    }
}

#[test]
fn programs_of_other_machines_still_run() {
    for (triplet, machine) in
        [("i686-linux-gnu", "i386"), ("s390x-linux-gnu", "s390x"), ("riscv64-linux-gnu", "riscv64")]
    {
        let sandbox = Sandbox::default();
        sandbox.sh(&format!("{SOURCES}; {triplet}-gcc -g -O2 -static app.c lib.c -o app"));
        assert_embeds(&sandbox, "app", &format!("qemu-{machine} ./app"), "triple");
    }
}

#[test]
fn go_programs_still_run_and_the_go_reader_opens_them() {
    let reader = r#"package main
import ("fmt"; "os"; "symidx/index")
func main() {
    file, err := index.Open(os.Args[1])
    if err != nil { panic(err) }
    var address uint64
    fmt.Sscan(os.Args[2], &address)
    frames, _ := file.AppendFrames(nil, address)
    fmt.Println(file.Main().Name(), frames[0].Function.String(), frames[0].Line, file.Close())
}"#;
    for go in ["go".into(), format!("env -u GOROOT {}/bin/go", corpus::package("go-newest"))] {
        for mode in ["exe", "pie"] {
            let sandbox = Sandbox::default();
            sandbox.write("main.go", reader).sh(&format!(
                r#"printf 'module app\ngo 1.19\nrequire symidx v0.0.0\nreplace symidx => %s\n' "$REPO/bindings/go" >go.mod
                   GOCACHE=$SYMIDX_CORPUS/go-cache CGO_ENABLED=0 {go} build -buildmode={mode} -o app"#
            ));
            let run =
                format!("[[ $(./app app {}) == 'app main.main 3 <nil>' ]]", sandbox.nm("app", "main.main"));
            assert_embeds(&sandbox, "app", &run, "main.main");
        }
    }
}

#[test]
fn recordings_cores_and_containers_need_no_store() {
    let sandbox = Sandbox::default();
    let source = "#include <stdlib.h>\n#include <unistd.h>\nvolatile long v;\nint main(int count) { if (count > 1) write(1, \"\\n\", 1), pause();\n while (v < 2e8) v++; abort(); }";
    sandbox
        .write("app.c", source)
        .sh("mkdir root; cc -w -g -O2 -static app.c -o root/app; symidx embed --strip root/app");
    for command in [
        "perf record -q -N -o perf.data -e cpu-clock --call-graph dwarf root/app || true; symidx profile --format top --lines",
        "gdb -nx -batch -ex run -ex 'gcore core' root/app >&2; symidx stack core",
        "mkfifo up; unshare -m chroot root /app wait >up & trap 'kill $!' EXIT; read -r <up; symidx stack pid:$!",
    ] {
        let answer = sandbox.sh(&format!("ulimit -c 0; {command}"));
        assert!(answer.contains("app.c:"), "{command}: {answer}");
    }
    assert!(!sandbox.path(format!("store/buildid/{}", sandbox.build_id("root/app"))).exists());
}
