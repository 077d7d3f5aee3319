//! Compares `spec/reader.py`, which knows only the specification, with the `symidx` command.

use std::collections::{BTreeMap, BTreeSet};
use symidx_test_support::corpus::{KERNEL_6_12, package, vmlinux};
use symidx_test_support::{Sandbox, Value, address_of, hex, json, json_lines};

const READER: &str = r#"python3 "$REPO/spec/reader.py""#;

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is not a number"))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}

fn pick(value: &Value, fields: &[&str]) -> Value {
    let field = |name| value.get(name).unwrap_or_else(|| panic!("no {name} in {value}")).clone();
    fields.iter().map(|&name| (name, field(name))).collect()
}

fn in_hex(numbers: &[u64]) -> Vec<String> {
    numbers.iter().map(|number| format!("{number:#x}")).collect()
}

/// About `limit` of the items, evenly spread.
fn sample<T>(items: &[T], limit: usize) -> impl Iterator<Item = &T> {
    items.iter().step_by(items.len().div_ceil(limit).max(1))
}

/// About `limit` numbers in a range. The step is odd, so that they have every alignment.
fn spread(start: u64, size: u64, limit: u64) -> impl Iterator<Item = u64> {
    (start..start + size).step_by((size / limit) as usize | 1)
}

/// The addresses on both sides of a symbol's ends, and of where its padding would start.
fn edges(symbol: &Value) -> [u64; 6] {
    let (start, end) = (address_of(symbol), hex(text(&symbol["end"])));
    [start.wrapping_sub(17), start.wrapping_sub(16), start.wrapping_sub(1), start, end.wrapping_sub(1), end]
}

#[track_caller]
fn assert_same(python: &[Value], rust: &[Value]) {
    for (python, rust) in python.iter().zip(rust) {
        assert_eq!(python, rust, "reader.py, then symidx");
    }
    assert_eq!(python.len(), rust.len(), "reader.py, then symidx");
}

/// How many of each sort of answer were equal.
#[derive(Default)]
struct Counts(BTreeMap<&'static str, usize>);

impl Counts {
    fn add(&mut self, sorts: &[(&'static str, bool)]) {
        for &(sort, applies) in sorts {
            *self.0.entry(sort).or_default() += usize::from(applies);
        }
    }

    #[track_caller]
    fn assert_at_least(&self, least: &[(&str, usize)]) {
        println!("{:?}", self.0);
        for &(sort, count) in least {
            assert!(self.0[sort] >= count, "fewer than {count} {sort}: {:?}", self.0);
        }
    }
}

/// The file `index` in a sandbox, to be read both ways.
struct Comparison {
    sandbox: Sandbox,
    objects: Vec<Value>,
    /// All that `symidx find` knows.
    symbols: Vec<Value>,
    counts: Counts,
}

impl Comparison {
    /// Runs a script that ends in a build command, and compares the objects.
    fn of(build: &str) -> Self {
        let sandbox = Sandbox::default();
        sandbox.sh(&format!("{build} -o index"));
        let objects = json_lines(&sandbox.sh(&format!("{READER} objects index")));
        let info = json_lines(&sandbox.sh("symidx info --json index")).remove(0);
        let fields: Vec<_> = "name kernel_release build_id content_id machine relocatable segments sections"
            .split(' ')
            .collect();
        assert_same(&objects, &Vec::from_iter(list(&info["objects"]).iter().map(|one| pick(one, &fields))));
        let symbols = json_lines(&sandbox.sh("symidx find --json --no-demangle index '*'"));
        Self { sandbox, objects, symbols, counts: Counts::default() }
    }

    fn python(&self, command: &str, queries: &[String]) -> Vec<Value> {
        self.sandbox.write("queries", queries.iter().map(|query| format!("{query}\n")).collect::<String>());
        json_lines(&self.sandbox.sh(&format!("{READER} {command} index <queries")))
    }

    /// Where an answer of `find` is in its object. For a module, `find` gives an offset into a section.
    fn address_in_object(&self, symbol: &Value) -> u64 {
        let Some(name) = symbol.get("section") else { return address_of(symbol) };
        let object = self.objects.iter().find(|object| object["name"] == symbol["module"]).unwrap();
        let section = list(&object["sections"]).iter().find(|section| section["name"] == *name).unwrap();
        address_of(section) + address_of(symbol)
    }

    fn count_lookups(&mut self, python: &[Value], rust: &[Value]) {
        assert_eq!(python.len(), rust.len());
        for (python, rust) in python.iter().zip(rust) {
            assert_eq!(*python, pick(rust, &["symbol", "offset", "size", "frames"]), "at {rust}");
            let (frames, symbol) = (list(&rust["frames"]), rust["symbol"].as_str());
            let longest = frames.iter().filter_map(|frame| frame["function"].as_str()).map(str::len).max();
            self.counts.add(&[
                ("addresses", true),
                ("misses", frames.is_empty()),
                ("with lines", !rust["frames"][0]["line"].is_null()),
                ("inlined", frames.len() > 1),
                ("in padding", symbol.is_some_and(|name| name.starts_with("__pfx_"))),
                ("without a size", symbol.is_some() && rust["size"].is_null()),
                ("with long names", longest > Some(255)),
            ]);
        }
    }

    /// Looks up addresses of the first object: all over its sections, and around them and its symbols.
    fn addresses(&mut self) {
        let object = &self.objects[0];
        let own: Vec<_> = self.symbols.iter().filter(|symbol| symbol["module"] == object["name"]).collect();
        let mut addresses = BTreeSet::from([0, u64::MAX]);
        addresses.extend(sample(&own, 1200).flat_map(|symbol| edges(symbol)));
        for section in list(&object["sections"]) {
            let (start, size) = (address_of(section), number(&section["size"]));
            let is_text = section["name"] == ".text";
            addresses.extend(spread(start, size, if is_text { 6000 } else { 20 }));
            addresses.extend([start.wrapping_sub(1), start + size]);
            if is_text {
                // Both sides of the edges of windows and of their halves.
                let halves = spread(start / 256 + 1, size / 256, 300);
                addresses.extend(halves.flat_map(|half| [half * 256 - 1, half * 256]));
            }
        }
        let queries = in_hex(&Vec::from_iter(addresses));
        let rust = self.sandbox.lookup("--no-demangle index", &queries);
        self.count_lookups(&self.python("lookup", &queries), &rust);
    }

    /// Looks up offsets into a module's code and data.
    fn module_addresses(&mut self, object: usize) {
        let module = text(&self.objects[object]["name"]).to_owned();
        let (mut addresses, mut rust) = (Vec::new(), Vec::new());
        for section in list(&self.objects[object]["sections"]) {
            let (name, size) = (text(&section["name"]), number(&section["size"]));
            if section["executable"] == false && ![".data", ".rodata", ".bss"].contains(&name) {
                continue;
            }
            let own =
                self.symbols.iter().filter(|symbol| symbol["module"] == *module && symbol["section"] == name);
            let offsets: Vec<_> =
                spread(0, size, 300).chain(own.flat_map(edges)).filter(|&offset| offset < size).collect();
            let arguments = format!("--no-demangle index --module {module} --section {name}");
            rust.extend(self.sandbox.lookup(&arguments, &in_hex(&offsets)));
            addresses.extend(offsets.iter().map(|offset| address_of(section) + offset));
        }
        self.count_lookups(&self.python(&format!("lookup --module {module}"), &in_hex(&addresses)), &rust);
    }

    fn file_offsets(&mut self) {
        let mut offsets = vec![u64::MAX];
        for segment in list(&self.objects[0]["segments"]) {
            let (start, size) = (number(&segment["file_offset"]), number(&segment["file_size"]));
            offsets.extend(spread(start, size, 50));
            offsets.extend([start.wrapping_sub(1), start + size - 1, start + size]);
        }
        let queries = in_hex(&offsets);
        let rust = self.sandbox.lookup("--file-offset index", &queries);
        let rust: Vec<_> = rust.iter().map(|answer| pick(answer, &["address"])).collect();
        assert_same(&self.python("offset", &queries), &rust);
        for answer in rust {
            self.counts.add(&[("file offsets", true), ("bad file offsets", answer["address"].is_null())]);
        }
    }

    /// Finds a sample of the names, the first and last, and some that are not there.
    fn names(&mut self) {
        let all = BTreeSet::from_iter(self.symbols.iter().map(|symbol| text(&symbol["symbol"])));
        let all = Vec::from_iter(all);
        let mut names: BTreeSet<_> =
            sample(&all, 2000).chain(all.last()).map(|&name| name.to_owned()).collect();
        names.extend(sample(&all, 100).flat_map(|name| [format!("{name}~"), format!("__pfx_{name}")]));
        names.extend(["!", "~", "init_module", "__pfx_init_module", "memcpy"].map(String::from));
        let python = self.python("find", &Vec::from_iter(names.iter().cloned()));

        let describe = |symbol: &Value, address: u64| {
            json!([pick(symbol, &["symbol", "module", "kind", "size"]), format!("{address:#x}")])
        };
        let rust = self.symbols.iter().filter(|symbol| names.contains(text(&symbol["symbol"])));
        let mut both: [Vec<_>; 2] = [
            python.iter().map(|symbol| describe(symbol, address_of(symbol))).collect(),
            rust.map(|symbol| describe(symbol, self.address_in_object(symbol))).collect(),
        ];
        both.iter_mut().for_each(|found| found.sort_by_cached_key(Value::to_string));
        assert_same(&both[0], &both[1]);

        // Only nm's letters show bindings, and only the first object's.
        let listing = self.sandbox.sh("symidx export --format nm index");
        let listed = BTreeSet::from_iter(listing.lines().map(|line| {
            let [address, letter, name] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            let binding = match letter {
                "V" | "W" => "weak",
                _ if letter == letter.to_uppercase() => "global",
                _ => "local",
            };
            (hex(address), binding, name)
        }));
        for symbol in &python {
            let (name, binding) = (text(&symbol["symbol"]), text(&symbol["binding"]));
            let is_in_module = symbol["module"] != self.objects[0]["name"];
            assert!(
                is_in_module || listed.contains(&(address_of(symbol), binding, name)),
                "nm lacks {symbol}"
            );
            self.counts.add(&[
                ("found", true),
                ("found weak", binding == "weak"),
                ("found padding", name.starts_with("__pfx_")),
                ("found in modules", is_in_module),
            ]);
        }
    }

    /// Compares all rows, then searches at the ends of some.
    fn unwind_rows(&mut self) {
        let rows = json_lines(&self.sandbox.sh("symidx export --format unwind --json index"));
        assert_same(&self.python("unwind", &[]), &rows);
        rows.iter().for_each(|_| self.counts.add(&[("unwind rows", true)]));

        let ranges: Vec<_> =
            rows.iter().map(|row| hex(text(&row["start"]))..hex(text(&row["end"]))).collect();
        let ends = sample(&ranges, 800).flat_map(|row| [row.start - 1, row.start, row.end - 1, row.end]);
        let addresses: Vec<_> = ends.chain([0, u64::MAX]).collect();
        let row_at = |address: &u64| {
            let position = ranges.partition_point(|range| range.end <= *address);
            json!(rows.get(position).filter(|_| ranges[position].contains(address)))
        };
        let expected: Vec<_> = addresses.iter().map(row_at).collect();
        assert_same(&self.python("rule", &in_hex(&addresses)), &expected);
        for row in expected {
            self.counts.add(&[("rule searches", true), ("without a rule", row.is_null())]);
        }
    }

    fn types(&mut self) {
        let rust = json_lines(&self.sandbox.sh("symidx export --format types index")).remove(0);
        assert_same(&self.python("types", &[]), list(&rust["types"]));
        for field in list(&rust["types"]).iter().flat_map(|layout| list(&layout["fields"])) {
            self.counts.add(&[
                ("fields", true),
                ("bit fields", !field["bit_size"].is_null()),
                ("nested fields", text(&field["name"]).contains('.')),
            ]);
        }
    }
}

#[test]
fn libc() {
    let mut libc = Comparison::of(&format!(
        "symidx build {}/lib/x86_64-linux-gnu/libc.so.6 --debug-dir {}/usr/lib/debug --unwind --type size_t \
         --type 'struct pthread' --type 'struct link_map' --type 'struct re_pattern_buffer' --type 'union sigval'",
        package("libc6"),
        package("libc6-dbg")
    ));
    libc.addresses();
    libc.file_offsets();
    libc.names();
    libc.unwind_rows();
    libc.types();
    libc.counts.assert_at_least(&[
        ("with lines", 6000),
        ("inlined", 1000),
        ("misses", 500),
        ("file offsets", 100),
        ("bad file offsets", 4),
        ("found", 1500),
        ("found weak", 50),
        ("unwind rows", 20_000),
        ("without a rule", 50),
        ("bit fields", 10),
        ("nested fields", 50),
    ]);
}

#[test]
fn kernel_with_modules() {
    let mut kernel = Comparison::of(&format!(
        r"mkdir root
          cp {} root
          find {} \( -name loop.ko -o -name dm-mod.ko -o -name nf_nat_ftp.ko \) -exec cp -t root {{}} +
          symidx build-kernel root",
        vmlinux(KERNEL_6_12),
        package(&format!("{KERNEL_6_12}-dbg"))
    ));
    assert_eq!(kernel.objects.len(), 4);
    let provenance = kernel.python("provenance", &[]).remove(0);
    assert!(provenance["builder_revision"] == symidx_builder::REVISION && provenance["first_use"] == false);
    let banner = kernel.sandbox.sh("grep -aoh 'Linux version 6.*) #[0-9].*' root/vmlinux*");
    assert!(
        banner.ends_with(&format!(") {}\n", text(&provenance["kernel_version"]))),
        "{banner}{provenance}"
    );
    kernel.addresses();
    kernel.file_offsets();
    kernel.names();
    kernel.counts.assert_at_least(&[
        ("with lines", 4000),
        ("inlined", 1500),
        ("misses", 300),
        ("in padding", 1000),
        ("without a size", 500),
        ("found", 1500),
        ("found padding", 300),
        ("found in modules", 6),
    ]);

    kernel.counts = Counts::default();
    (1..4).for_each(|object| kernel.module_addresses(object));
    kernel.counts.assert_at_least(&[
        ("with lines", 2000),
        ("inlined", 500),
        ("in padding", 1000),
        ("misses", 50),
    ]);
}

#[test]
fn long_cxx_names() {
    let mut program = Comparison::of(&format!(
        "symidx build {}/usr/bin/ceph-osdomap-tool --debug-dir {}/usr/lib/debug",
        package("ceph-osd"),
        package("ceph-osd-dbg")
    ));
    program.addresses();
    program.names();
    program.counts.assert_at_least(&[
        ("inlined", 3000),
        ("with long names", 100),
        ("misses", 300),
        ("found", 1500),
    ]);
}

#[test]
fn stripped_aarch64_library() {
    let mut libc = Comparison::of("symidx build --unwind /usr/aarch64-linux-gnu/lib/libc.so.6");
    libc.addresses();
    libc.unwind_rows();
    libc.counts.assert_at_least(&[("addresses", 10_000), ("misses", 1000), ("unwind rows", 10_000)]);
}

const BUILD_RULES: &str = r#"gcc -shared -nostdlib -Wl,--build-id=none "$REPO/tests/system/spec/rules.s" -o rules
    symidx build --unwind rules"#;

#[test]
fn rare_unwind_rules() {
    let mut rules = Comparison::of(BUILD_RULES);
    assert_eq!(rules.objects[0]["content_id"], true);
    rules.unwind_rows();
    rules.counts.assert_at_least(&[("unwind rows", 7)]);
}

/// A saved `proc` and `sys`, whose numbers take each of the four sizes of integer.
fn saved_root() -> Sandbox {
    let sandbox = Sandbox::default();
    let note = b"\x04\0\0\0\x04\0\0\0\x03\0\0\0GNU\0\xa7\xf6\x5c\x1b";
    let mut kallsyms = "ffffffff9f000000 T _stext\nffffffff9f000040 W weak\nffffffff9f100000 T _etext\n\
        ffffffffc0400000 t lo_open\t[loop]\n"
        .to_owned();
    for n in 0..300 {
        kallsyms +=
            &format!("{:x} t bpf_prog_é{}\t[bpf]\n", 0xffffffffc0002000 + (n * n) as u64, "x".repeat(n));
    }
    let modules = "vendor 200000 0 - Live 0xffffffffc0500000 (OE)\nloop 32768 0 - Live 0xffffffffc0400000\n";
    sandbox
        .write("root/proc/kallsyms", kallsyms)
        .write("root/proc/modules", modules)
        .write("root/proc/sys/kernel/osrelease", "6.12.0\n")
        .write("root/sys/kernel/notes", note)
        .write("root/sys/module/loop/notes/.note.gnu.build-id", note)
        .write("root/sys/module/loop/sections/.text", "0xffffffffc0400000\n")
        .write("root/sys/module/loop/sections/.init.text", "0xffffffffc0410000\n");
    sandbox
}

#[test]
fn binary_snapshots() {
    let sandbox = saved_root();
    for flags in ["", "--all-names", "--relative --with-modules --all-names"] {
        let rust = json_lines(&sandbox.sh(&format!("symidx snapshot --root root {flags}")));
        sandbox.sh(&format!("symidx snapshot --root root {flags} --binary -o snapshot"));
        assert_same(&json_lines(&sandbox.sh(&format!("{READER} snapshot snapshot"))), &rust);
        assert_eq!(list(&rust[0]["modules"]).len(), 2);
        assert!(list(&rust[0]["names"]).iter().any(|names| list(&names["symbols"]).len() == 300));
    }
}

/// `symidx snapshot` writes no times and no `init_base`, so these bytes follow the specification instead.
#[test]
fn snapshot_with_times() {
    let sandbox = Sandbox::default();
    let some = |value: u64| [&[1, 253][..], &value.to_le_bytes()].concat();
    let parts: [&[u8]; 11] = [
        b"\x89SYMSNP\n\x01\0\0\0\0\0",
        &some(0xffffffff9f000000),
        b"\0\x01\x04loop\0",
        &some(0xffffffffc0400000),
        &some(0x1000),
        &some(0xffffffffc0500000),
        b"\0\0",
        &some(5_000_000_000),
        &some(7_000_000_000),
        b"\x01\0\x01",
        &[&some(0xffffffff9f000000)[1..], b"\x40T\x06_stext"].concat(),
    ];
    sandbox.write("snapshot", parts.concat());
    let snapshot = json_lines(&sandbox.sh(&format!("{READER} snapshot snapshot"))).remove(0);
    assert_eq!(
        pick(&snapshot["modules"][0], &["init_base", "loaded_at_ns", "unloaded_at_ns"]),
        json!({"init_base": "0xffffffffc0500000", "loaded_at_ns": 5_000_000_000u64, "unloaded_at_ns": 7_000_000_000u64})
    );
    for (time, module) in [(4, json!(null)), (6, json!("loop")), (8, json!(null))] {
        let answer = sandbox.ask(&format!("kernel --layout snapshot --time {time}"), "0xffffffffc0400010");
        assert_eq!(answer["module"], module, "at {time} s: {answer}");
    }
}

/// Gives the last section an unknown kind and these flags, and mends the header's checksum.
fn with_unknown_section(index: &[u8], flags: u8) -> Vec<u8> {
    let mut index = index.to_vec();
    let end = 32 + 32 * usize::from(index[12]);
    index[end - 32] = 99;
    index[end - 28] = flags;
    let checksum = !index[..28].iter().chain(&index[32..end]).fold(!0u32, |crc, &byte| {
        (0..8).fold(crc ^ u32::from(byte), |crc, _| (crc >> 1) ^ ((crc & 1) * 0xedb88320))
    });
    index[28..32].copy_from_slice(&checksum.to_le_bytes());
    index
}

#[test]
fn bad_input() {
    let sandbox = saved_root();
    sandbox.sh(&format!("{BUILD_RULES} -o index; symidx snapshot --root root --binary -o snapshot"));
    let (index, snapshot) = (sandbox.read("index"), sandbox.read("snapshot"));
    let flipped = |bytes: &[u8], at: usize| [&bytes[..at], &[bytes[at] ^ 2], &bytes[at + 1..]].concat();
    let refuses = |script: String, file: &str, cause: &str| {
        let error = sandbox.fails(&script);
        assert!(error.starts_with(&format!("reader.py: {file}: ")) && error.contains(cause), "{error}");
    };

    for (bytes, cause) in [
        (vec![], "not a symidx index"),
        (index[..20].to_vec(), "truncated"),
        (index[..index.len() - 1].to_vec(), "its header says"),
        (flipped(&index, 8), "unknown version 3"),
        (flipped(&index, 40), "checksum of the header"),
        (flipped(&index, index.len() - 1), "checksum of the section"),
        (with_unknown_section(&index, 1), "unknown kind 99"),
    ] {
        sandbox.write("bad", bytes);
        refuses(format!("{READER} objects bad"), "bad", cause);
        assert_eq!(sandbox.run("symidx verify bad").status.code(), Some(1), "{cause}");
    }
    for (bytes, cause) in [
        (index.clone(), "not a binary symidx snapshot"),
        (flipped(&snapshot, 8), "unknown version 3"),
        (flipped(&snapshot, 12), "a boolean is 3"),
        (snapshot[..snapshot.len() - 1].to_vec(), "truncated"),
        ([&snapshot[..], &[0]].concat(), "after its last field"),
    ] {
        sandbox.write("bad", bytes);
        refuses(format!("{READER} snapshot bad"), "bad", cause);
    }
    refuses(format!("{READER} objects absent"), "absent", "No such file");
    refuses(format!("{READER} lookup index --module xfs"), "index", "no object named xfs");
    refuses(format!("{READER} lookup index <<<main"), "index", "'main' is not a hex number");

    // Both skip an unknown section that is not required.
    sandbox.sh("symidx build rules -o plain");
    sandbox.write("later", with_unknown_section(&sandbox.read("plain"), 0));
    sandbox.sh(&format!("{READER} objects later; symidx info later"));
}
