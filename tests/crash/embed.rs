use object::{Object, ObjectSegment};
use symidx_test_support::{Sandbox, chain};

const SOURCE: &str = "#include <unistd.h>
int total;
static inline __attribute__((always_inline)) void add(int x) { total += x; }
__attribute__((noinline)) void work(int x) { add(x); }
int main(int count, char **words) { work(count); if (count > 1) write(1, \"\\n\", 1), pause(); return total - 1; }
";
const FRAMES: [&str; 2] = ["add app.c:3", "work app.c:4"];

fn set_up(flags: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox
        .write("app.c", SOURCE)
        .sh(&format!("cc -w -g -O2 -Wl,--build-id {flags} app.c -o whole; cp whole app"));
    sandbox
}

/// The bytes of each segment, less the header's fields for the section table.
fn loaded(sandbox: &Sandbox, name: &str) -> Vec<Vec<u8>> {
    let mut bytes = sandbox.read(name);
    let ranges = Vec::from_iter(object::File::parse(&*bytes).unwrap().segments().map(|it| it.file_range()));
    bytes[40..48].fill(0);
    bytes[60..64].fill(0);
    ranges.into_iter().map(|(start, size)| bytes[start as usize..][..size as usize].to_vec()).collect()
}

#[test]
fn a_program_carries_its_lines_and_stays_what_it_was() {
    for linked in ["", "-no-pie -Wl,--build-id=none", "-Wl,--emit-relocs", "-gz"] {
        for flags in ["", "--strip", "--strip --slim"] {
            let sandbox = set_up(linked);
            let (_, warnings) = sandbox.sh_both(&format!(
                "symidx embed app {flags}; symidx embed whole {flags} -o other; cmp app other; ./app; ./other
                 before=$(stat -c '%i %y' other); symidx embed other {flags}; [[ $(stat -c '%i %y' other) == $before ]]"
            ));
            assert_eq!((&*warnings, loaded(&sandbox, "app")), ("", loaded(&sandbox, "whole")));
            let sections = sandbox.sh_both("readelf -SW app");
            for name in [".debug_info", ".symtab", ".strtab"] {
                assert_eq!(
                    (sections.0.contains(&format!(" {name} ")), &*sections.1),
                    (flags.is_empty(), ""),
                    "{name}"
                );
            }
            let answer = sandbox.ask("app", "work");
            assert_eq!(
                (chain(&answer), answer["module"].as_str()),
                (FRAMES.map(String::from).into(), Some("app"))
            );
            assert!(!sandbox.path("store").exists());
        }
    }
}

#[test]
fn every_reader_uses_it() {
    let sandbox = set_up("");
    let address = sandbox.nm("whole", "work");
    sandbox.sh("symidx embed app --strip; rm whole");
    for command in [
        format!("symidx addr2line -fie app {address:#x}"),
        format!("symidx llvm-symbolizer --obj app {address:#x}"),
        format!("echo '    #0 0x1 (app+{address:#x}) (BuildId: {})' | symidx decode", sandbox.build_id("app")),
        "mkfifo up; cp app gone; ./gone wait >up & trap 'kill $!' EXIT; read -r <up; symidx lookup pid:$! work".into(),
        "symidx verify app; symidx build app -o taken.symidx; symidx lookup taken.symidx work | grep -A9 app]".into(),
        format!("export SYMIDX_STORE=added; symidx store add app | grep ' app '; symidx lookup build-id:{} work", sandbox.build_id("app")),
    ] {
        let answer = sandbox.sh(&command);
        assert!(answer.contains("app.c:3") && answer.contains("app.c:4"), "{command}: {answer}");
    }
}

#[test]
fn no_last_copy_of_the_debug_info_is_lost() {
    let sandbox = set_up("");
    assert!(sandbox.fails("symidx embed app --strip -o whole").contains("would replace an ELF file"));
    sandbox.sh("symidx embed whole -o app2; symidx embed whole --strip -o app2; ln whole linked; symidx embed --strip linked; cmp app whole");
    // The index is now all that there is.
    let (_, warning) = sandbox.sh_both("cp app2 before; symidx embed app2 --slim; cmp before app2");
    assert!(warning.contains("stays as full as it is"), "{warning}");
    assert!(sandbox.fails(r#"symidx embed app2 --strip-prefix "$PWD""#).contains("app.c cannot be changed"));
    sandbox
        .sh(r#"cp whole short; for run in 1 2; do symidx embed short --strip --strip-prefix "$PWD"; done"#);

    sandbox.sh("cc -w -g -gsplit-dwarf -O2 app.c -o split; rm *.dwo; cp split before");
    assert!(sandbox.fails("symidx embed --strip split").contains("not stripped"));
    sandbox.sh("cmp split before; (ulimit -f 4; trap '' XFSZ; ! symidx embed --strip app); cmp app whole; ! ls .symidx-tmp-*");
}

#[test]
fn a_stripped_program_gets_the_index_of_its_debug_file_or_of_the_store() {
    let sandbox = set_up("");
    for prepare in
        ["symidx embed app --debug-file whole", "symidx store add whole; symidx embed app; rm -r store"]
    {
        sandbox.sh(&format!("strip -o app whole; {prepare}"));
        assert_eq!(chain(&sandbox.ask("app", "work")), FRAMES);
    }
}

#[test]
fn the_mode_is_kept() {
    let sandbox = set_up("");
    let modes = sandbox.sh("umask 022; chmod 4751 app; ln -s app link; symidx embed link; symidx embed app -o copy; stat -c '%a %F' app link copy");
    assert_eq!(modes, "4751 regular file\n777 symbolic link\n751 regular file\n");
}

#[test]
fn what_embedding_would_break_is_refused() {
    let sandbox = set_up("");
    for (prepare, cause) in [
        ("cc -w -g -c app.c -o it", "linked program"),
        ("objcopy --only-keep-debug app it", "debug file"),
        ("cat app app.c >it", "appended"),
        ("gzip <app >it", "compressed"),
        ("head -c 9000 app >it", "truncated"),
        ("cp app.c it", "not an ELF file"),
    ] {
        let error = sandbox.fails(&format!("{prepare}; cp it before; symidx embed it --strip"));
        assert!(error.contains(cause) && error.contains("it: "), "{error}");
        sandbox.sh("cmp it before");
    }
}

#[test]
fn a_damaged_or_foreign_index_gives_no_names() {
    let sandbox = set_up("");
    sandbox.sh("symidx build app; sed -i 's/+= x/-= x/' app.c; cc -w -O2 -s -Wl,--build-id app.c -o foreign
                objcopy --add-section .symidx=app.symidx foreign
                LC_ALL=C sed -i 's/work/wxrk/' app.symidx; strip -o damaged app; objcopy --add-section .symidx=app.symidx damaged");
    for (file, cause) in [("foreign", "another build"), ("damaged", "checksum")] {
        let (answer, warning) =
            sandbox.sh_both(&format!("symidx lookup {file} {:#x} || true", sandbox.nm("app", "work")));
        assert!(!answer.contains("app.c") && warning.contains(cause), "{answer}{warning}");
    }
}
