//! What each fuzz target does with its bytes. `fuzz/` searches with these, and the tests replay its finds.

// The command has no library to import these from.
#[allow(dead_code, unused_imports)]
#[path = "../../src/drop_in/binary/mod.rs"]
mod binary;
#[path = "../../src/drop_in/parse/mod.rs"]
mod parse;

// These are private to their crates, and only a kernel or a child could feed them there.
#[path = "../../kernel/src/running/btf.rs"]
mod btf;
#[allow(dead_code)]
#[path = "../../store/src/build/child/protocol.rs"]
mod protocol;

/// Where `protocol.rs` looks for it.
pub(crate) mod settings {
    pub use symidx_symbolizer::Budget;
}

use std::ffi::OsStr;
use std::hint::black_box;
use std::io::{BufReader, Cursor, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use symidx_base::text::{LineFeeds, decode_stream};
use symidx_builder::{Input, Options, Partial, build_walker_data};
use symidx_demangle::{Demangler, Form};
use symidx_reader::unwind::{Registers, StackCopy, Unwinder};
use symidx_reader::{Error, Index, MappedIndex, Object};
use symidx_symbolizer::kernel::{Kernel, Layout};
use symidx_symbolizer::process::{Backing, Mapping, Mappings};
use symidx_symbolizer::report::Report;
use symidx_symbolizer::source::{SourceFolders, SourceReader};
use symidx_symbolizer::{
    AddressKind, Addresses, Config, Indexed, Indexer, Mode, OpenOptions, Servers, Space, Spelling, Store,
    Symbolizer, Target,
};
use symidx_trace::{decode, pprof};

/// A few bytes can claim a great many items. Taking this many of each keeps a run short.
const ITEMS: usize = 200;

static BUNDLE: LazyLock<Indexed> = LazyLock::new(|| {
    let bytes = include_bytes!("../golden/v1/store/buildid/11111111/v1.symidx");
    Indexed::new(MappedIndex::from_bytes(bytes).unwrap())
});

static BOOT: LazyLock<Layout> =
    LazyLock::new(|| Layout::from_snapshot(include_bytes!("../golden/v1/absolute.snapshot")).unwrap());

/// It has no store and no servers, so no input can make it write or connect.
fn indexer() -> Indexer {
    Indexer::new(Store::empty())
}

/// Reads an object in every way, and returns the first error.
fn read_all(object: Object<'_>) -> Result<(), Error> {
    let mut outcome = Ok(());
    let mut note = |result: Result<(), Error>| outcome = outcome.and(result);
    note(object.name().and(object.kernel_release()).and(object.build_id()).map(drop));
    object.sections().take(ITEMS).for_each(|section| note(section.map(drop)));

    let mut addresses = vec![0, u64::MAX];
    addresses
        .extend(object.segments().take(ITEMS).filter_map(|at| object.address_of_file_offset(at.file_offset)));
    for symbol in object.symbols().take(ITEMS) {
        note(symbol.and_then(|symbol| {
            addresses.extend([symbol.start, symbol.start.wrapping_add(symbol.extent)]);
            let name: Vec<u8> = symbol.name.bytes().collect();
            object.symbols_named(&name).take(ITEMS).try_for_each(|found| found.map(drop))
        }));
    }
    for row in object.rows().take(ITEMS) {
        note(row.map(|row| addresses.push(row.range.start)));
    }
    for row in object.unwind_rows().take(ITEMS) {
        note(row.map(|row| addresses.push(row.start)));
    }
    object.inlined_sites(|name| name.len() % 2 == 0).take(ITEMS).for_each(|site| note(site.map(drop)));
    object.line_ranges(b"shapes.h", 13).take(ITEMS).for_each(|range| note(range.map(drop)));
    note(object.type_layout("shape").map(drop));
    for layout in object.type_layouts().take(ITEMS) {
        note(layout.and_then(|layout| layout.fields().take(ITEMS).try_for_each(|field| field.map(drop))));
    }

    if let Some(calls) = object.calls() {
        note(symidx_model::inlined_entries(&calls, &symidx_model::Pattern::new("*a*")).map(drop));
        note(symidx_model::line_starts(&calls, b"shapes.h", 13).map(drop));
        for address in addresses.iter().copied().chain((0..4096).map(|it| calls.base().wrapping_add(it))) {
            black_box((
                calls.entry_of_part(address),
                calls.tail_calls(address).map(|it| it.take(ITEMS).count()),
            ));
            if let Some(symidx_reader::Callee::Own(entry, Some(twin))) = calls.callee_at(address) {
                black_box(calls.twin_name(twin).and_then(|name| calls.twin_named(entry, name)));
                calls.twin_frames(twin, entry).for_each(|frame| note(frame.map(drop)));
            }
        }
    }

    let mut singly = Vec::new();
    for (position, &address) in addresses.iter().enumerate() {
        singly.extend(object.frames(address).map(|frame| (position, frame)));
        note(
            object
                .symbol(address)
                .and(object.next_symbol_start(address))
                .and(object.unwind_rule(address))
                .map(drop),
        );
        object.symbols_at(address).take(ITEMS).for_each(|symbol| note(symbol.map(drop)));
    }
    let mut singly = singly.into_iter();
    object.frames_batch(&addresses, |position, frame| {
        assert_eq!(singly.next(), Some((position, frame)));
        note(frame.map(drop));
    });
    assert_eq!(singly.next(), None);
    // Where pages are out of order, the two searches may end in different ones.
    object.symbols_batch(&addresses, |_, symbol| note(symbol.map(drop)));

    let words: Vec<u8> = addresses.iter().rev().take(32).flat_map(|address| address.to_le_bytes()).collect();
    let stack = [StackCopy { address: 0, bytes: &words }];
    let registers = Registers::x86_64(addresses[addresses.len() - 1], 0, 16);
    black_box(Unwinder::new(registers, &stack, |address| object.unwind_rule(address)).count());
    outcome
}

/// No bytes cause a panic, and a batch equals its single lookups.
pub fn reader(bytes: &[u8]) {
    let Ok(mapped) = MappedIndex::from_bytes(bytes) else { return };
    mapped.index().objects().take(4).for_each(|object| _ = read_all(object));
    let is_small = |object: &Object<'_>| {
        object.rows().nth(10 * ITEMS).is_none() && object.symbols().nth(10 * ITEMS).is_none()
    };
    mapped
        .index()
        .objects()
        .take(4)
        .filter(is_small)
        .for_each(|object| _ = symidx_export::debug_file(object));
    // The symbolizer does arithmetic on what an index says.
    let indexed = Indexed::new(mapped);
    if indexed.siblings().count() <= 4 {
        symbolize(&BOOT, indexed);
    }
}

fn assert_sound(index: &[u8]) {
    Index::parse(index).unwrap().objects().take(4).try_for_each(read_all).unwrap();
}

/// A file is refused, or gives an index without a fault, whether it is read whole or in part.
pub fn builder(bytes: &[u8]) {
    let Ok(input) = Input::from_bytes(bytes.into(), "/nonexistent/input") else { return };
    let mut for_unwinding = Options::default();
    for_unwinding.unwind = true;
    let mut for_types = Options::default();
    for_types.types = vec!["shape".into()];
    let mut for_lookups = Options::default();
    for_lookups.keep_going = true;
    for_lookups.calls = bytes.len().is_multiple_of(2);
    let built = [
        symidx_builder::build(&input, &for_lookups),
        build_walker_data(&input, &for_unwinding),
        build_walker_data(&input, &for_types),
    ];
    built.iter().flatten().for_each(|built| assert_sound(&built.bytes));

    let Some((mut partial, outline)) = Partial::open(Arc::new(input), &Options::default()) else { return };
    let outline = Index::parse(&outline).unwrap();
    for symbol in
        outline.objects().flat_map(|object| object.symbols()).flatten().filter(|it| it.is_code).take(3)
    {
        partial.index_at(symbol.start).inspect(|piece| assert_sound(piece));
    }
}

fn symbolize(layout: &Layout, bundle: Indexed) {
    let kernel = Kernel::new(layout, bundle, &indexer());
    let starts = layout.modules.iter().flat_map(|module| module.base.into_iter().chain(module.init_base));
    let starts = starts.chain(kernel.stext()).chain([0, u64::MAX]).take(ITEMS);
    let addresses: Vec<u64> =
        starts.flat_map(|start| [0, 0x14, 0x1000].map(|by| start.wrapping_add(by))).collect();
    for stack in [
        kernel.symbolize(&addresses, Addresses::Stack),
        addresses.iter().map(|&it| (it, AddressKind::Instruction, kernel.locate(it, Some(150)))).collect(),
    ] {
        assert_eq!(stack.iter().count(), addresses.len());
        black_box(stack.iter().map(|answer| answer.frames().count()).sum::<usize>());
        stack.for_each(|answer, frames| {
            let names =
                frames.unwrap_or_default().iter().filter_map(|frame| answer.module.zip(frame.function));
            for (module, name) in names {
                assert_eq!(*module.spell(name, Spelling::Mangled), name.to_string());
            }
        });
    }
}

/// What is accepted can be used, and survives a trip through each form.
fn use_layout(layout: Layout) {
    symbolize(&layout, BUNDLE.clone());
    if let Ok(json) = layout.to_json() {
        let binary = Layout::from_snapshot(&json).unwrap().to_binary().unwrap();
        assert_eq!(Layout::from_snapshot(&binary).unwrap().to_binary().unwrap(), binary);
    }
    layout.into_relative().iter().for_each(|relative| symbolize(relative, BUNDLE.clone()));
}

/// Snapshots in either form.
pub fn snapshot(bytes: &[u8]) {
    Layout::from_snapshot(bytes).into_iter().for_each(use_layout);
}

/// kallsyms, `System.map`, `/proc/modules` and the other texts that make a layout.
pub fn kallsyms(bytes: &[u8]) {
    let mut layout = Layout::default();
    if layout.read_text(&String::from_utf8_lossy(bytes)).is_ok() {
        use_layout(layout);
    }
    if let Ok(index) = indexer().by_path(file_of(bytes).path(), &Default::default()) {
        assert_sound(index.file().bytes());
    }
}

fn file_of(bytes: &[u8]) -> tempfile::NamedTempFile {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}

/// A tracer's file or a log in JSON is refused and changes nothing, or gives a layout.
pub fn trace_dat(bytes: &[u8]) {
    let (file, mut layout) = (file_of(bytes), Layout::default());
    match layout.read_source(file.path()) {
        Ok(()) => use_layout(layout),
        Err(_) => assert_eq!(layout, Layout::default()),
    }
}

/// It has a program as its target, and `maps` as its list of mappings if that is one.
fn for_program(maps: &[u8], options: decode::Options) -> decode::Decoder {
    let folder = tempfile::tempdir().unwrap();
    let mut with_maps = options.clone();
    with_maps.maps = Some(folder.path().join("maps"));
    std::fs::write(folder.path().join("maps"), maps).unwrap();
    let golden = Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .map(|it| it.join("tests/golden/v1-release-2.0/app"));
    let program = Target::File(golden.into_iter().find(|it| it.exists()).unwrap());
    let open = |options| decode::Decoder::open(Some(&program), OpenOptions::default(), indexer(), options);
    open(with_maps).or_else(|_| open(options)).unwrap()
}

/// Every byte of a trace is kept, in order, and JSON output is JSON.
pub fn decode(bytes: &[u8]) {
    let input = || decode::Input::stored(Cursor::new(bytes.to_vec())).unwrap();
    let mut options = decode::Options::default();
    // The length picks the flags, so that a case stays a plain trace.
    let flag = |bit: usize| bytes.len() >> bit & 1 == 1;
    options.json = flag(0);
    options.relative = flag(1) && flag(2);
    options.code = true;
    let layout = if flag(1) { Layout::default() } else { BOOT.clone() };
    let mut decoder = match flag(5) && !options.relative {
        true => for_program(bytes, options),
        false => decode::Decoder::for_kernel(Some(BUNDLE.clone()), layout, indexer(), options),
    };
    if flag(3) && flag(4) {
        black_box(decoder.infer_slide(input()).unwrap().is_ok());
    }
    let mut out = Vec::new();
    decoder.run(input(), &mut out).unwrap();
    if flag(0) {
        for line in out.split_inclusive(|&byte| byte == b'\n') {
            assert!(serde_json::from_slice::<serde_json::Value>(line).unwrap().is_object());
        }
    } else if !matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
        let mut out = out.iter();
        assert!(bytes.iter().all(|byte| out.any(|written| written == byte)));
    }
}

/// A function's name, its file's path and the text of `b.c`, with a null byte after each of the first two.
pub fn source(bytes: &[u8]) {
    let [function, path, text] = Vec::from_iter(bytes.splitn(3, |&byte| byte == 0))[..] else { return };
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("b.c"), text).unwrap();
    let mut reader = SourceReader::new(SourceFolders::new(&[folder.path()], 2).unwrap());

    let space = Space::from(BUNDLE.clone());
    let address = BUNDLE.object().symbols().next().unwrap().unwrap().start;
    let mut report = Report::new("", &space.lookup(address).unwrap(), Spelling::Demangled).unwrap();
    report.frames.truncate(1);
    for (line, start_line) in [(3, Some(1)), (1, None), (0, Some(0)), (u32::MAX, Some(u32::MAX))] {
        let frame = &mut report.frames[0];
        [frame.function, frame.file] = [function, path].map(|it| Some(String::from_utf8_lossy(it).into()));
        frame.line = Some(line);
        frame.start_line = start_line;
        report.add_source(&mut reader);
        assert!(!report.to_string().contains(|c: char| c.is_control() && c != '\n'));
    }
}

/// Each line is a C++ name. Its spelling is bounded, and does not depend on the names before it.
pub fn demangle(bytes: &[u8]) {
    let (mut used, mut all) = (Demangler::default(), String::new());
    for name in String::from_utf8_lossy(bytes).lines().take(ITEMS) {
        for form in [Form::Full, Form::Short] {
            let (start, mut alone) = (all.len(), String::new());
            let result = Demangler::default().demangle(name, form, &mut alone);
            assert_eq!(used.demangle(name, form, &mut all), result);
            assert_eq!(all[start..], alone);
            let mut fixed = symidx_demangle::FixedDemangler::default();
            assert!(
                fixed
                    .demangle(name, form)
                    .map_or(result.is_err() || name.len() > 256 || alone.len() > 256, |it| it == alone)
            );
            assert!(alone.len() <= if result.is_ok() { 256 << 10 } else { 0 });
        }
    }
}

/// A profile is refused, or gives a profile.
pub fn pprof(bytes: &[u8]) {
    let mut options = pprof::Options::new(indexer());
    options.layout = Some(BOOT.clone());
    options.kernel_root = "/nonexistent".into();
    options.callers =
        [symidx_trace::pprof::Callers::ByTheCode, symidx_trace::pprof::Callers::Exact][bytes.len() % 2];
    if let Ok(completed) = pprof::symbolize(bytes, &options) {
        pprof::symbolize(&completed.bytes[..], &options).unwrap();
    }
}

/// A recording is refused, or gives stacks that hold all of its samples.
pub fn profile(bytes: &[u8]) {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    let mut options = symidx_trace::profile::Options::new(indexer());
    options.kernel_root = "/nonexistent".into();
    options.perf_cache = None;
    options.indexer.mode = Mode::StoreOnly;
    options.layout = (bytes.len() % 2 == 1).then(|| BOOT.clone());
    options.off_cpu = bytes.len() % 3 == 1;
    if let Ok(profile) = symidx_trace::profile::read(file, &options) {
        let stacks = profile.folded(Default::default()).inspect(|(stack, _)| assert!(!stack.contains('\n')));
        assert_eq!(stacks.fold(0, |sum: u64, (_, weight)| sum.saturating_add(weight)), profile.total());
        black_box(profile.to_pprof().unwrap());
        let mut view = profile.compared_with(&profile, Default::default()).unwrap();
        view.normalize();
        black_box((view.top(None), view.flame_graph("")));
    }
}

/// A jitdump gives functions that do not overlap.
pub fn jit_dump(bytes: &[u8]) {
    let Some(dump) = symidx_model::JitDump::parse(bytes) else { return };
    for table in [dump.latest(), dump.unrivalled()] {
        assert!(table.ranges.windows(2).all(|it| it[0].start.saturating_add(it[0].extent) <= it[1].start));
    }
    dump.eh_frames.values().for_each(|it| drop(black_box(symidx_builder::jit_unwind_rows(it, dump.machine))));
}

/// Any line may be put to a drop-in. One without markup stays whole.
pub fn requests(bytes: &[u8]) {
    black_box(parse::words::split(bytes));
    let saved = |step| {
        let mut text = Vec::new();
        LineFeeds::new(decode_stream(BufReader::with_capacity(step, bytes)).unwrap())
            .read_to_end(&mut text)
            .unwrap();
        text
    };
    assert_eq!(saved(1), saved(4096));
    for line in bytes.split(|&byte| byte == b'\n') {
        black_box(parse::gnu::Request::parse(&String::from_utf8_lossy(line)));
        for tool in [parse::llvm::Tool::Symbolizer, parse::llvm::Tool::Addr2line] {
            black_box(parse::llvm::Request::parse(line, None, tool).is_ok());
        }
        let pieces = parse::markup::split(line);
        assert!(pieces.len() > 1 || pieces == [parse::markup::Piece::Text(line)]);
    }
}

/// Any line may be a query or a pattern. A sound index answers it without an error.
pub fn queries(bytes: &[u8]) {
    let space = Space::from(BUNDLE.clone());
    for line in String::from_utf8_lossy(bytes).lines().take(ITEMS) {
        black_box(space.lookup(line).unwrap());
        space.find(line).take(ITEMS).for_each(|found| drop(found.unwrap()));
    }
}

/// Any file may be given as a package. Each file that it is said to hold lies under its path.
pub fn package(bytes: &[u8]) {
    let Ok(package) = Input::from_bytes(bytes.to_vec(), "package") else { return };
    let read = symidx_builder::read_package(&package, |path, _, contents| {
        assert!(path.starts_with("package") && !path.iter().any(|name| name == ".."));
        contents.read(&mut [0; 64]).map(drop)
    });
    black_box(read.is_ok());
    if let Ok(source) = symidx_builder::SourceArchive::read(file_of(bytes).path(), 1 << 16) {
        assert!(source.tops().iter().all(|top| top.is_relative() && !top.iter().any(|name| name == "..")));
    }
}

/// A file that can carry an index has it afterwards. The crash handler reads any file, before and after.
pub fn embed(bytes: &[u8]) {
    let as_the_handler_does = |bytes: &[u8]| {
        let sections = symidx_crash::ElfSections(bytes);
        black_box(sections.section(".symidx").map(|it| sections.contents(&it)));
        black_box((0..16).filter_map(|step| sections.function_at(0x1000 + 16 * step)).count());
        let notes = sections.section(".note.gnu.build-id");
        black_box(notes.map(|it| symidx_crash::build_id_in(sections.contents(&it), it.sh_addralign)));
    };
    as_the_handler_does(bytes);
    let Ok(input) = Input::from_bytes(bytes.to_vec(), "program") else { return };
    for strips in [false, true] {
        let Ok(host) = symidx_builder::Host::new(&input, strips) else { return };
        let Ok(embedded) = host.with_index(b"index") else { return };
        let mut written = Vec::new();
        embedded.write_to(&mut written).unwrap();
        assert!(written.windows(5).any(|part| part == b"index"));
        as_the_handler_does(&written);
    }
}

/// An `.eh_frame_hdr`, or an `.eh_frame`.
pub fn eh_frame(bytes: &[u8]) {
    let info = symidx_crash::UnwindInfo {
        architecture: symidx_reader::unwind::Architecture::X86_64,
        address: 0x2000,
        bytes,
    };
    for address in (0x1000..0x1100).step_by(15) {
        black_box((info.rule_by_table(0x2000, address), info.rule_by_search(0x2000, address)));
    }
}

/// What a kernel gives in binary: a crash dump, which is read as a tracer's file is, or BTF.
pub fn dump(bytes: &[u8]) {
    trace_dat(bytes);
    (0..16).for_each(|offset| drop(black_box(btf::string(bytes, offset))));
}

/// It builds nothing, which leaves the time to the parsers that are not the builder's.
fn reading_symbolizer() -> Symbolizer {
    let mut indexer = indexer();
    indexer.mode = Mode::StoreOnly;
    Symbolizer::new(Config::new(indexer))
}

/// A program's core, which may be compressed.
pub fn core_file(bytes: &[u8]) {
    use symidx_trace::stack::{Options, Threads};
    let (mut file, options) = (tempfile::NamedTempFile::new().unwrap(), Options::default());
    file.write_all(bytes).unwrap();
    let target = Target::File(file.path().into());
    if let Ok(read) = Threads::read(&reading_symbolizer(), &target, &options) {
        assert!(!read.threads.is_empty());
        black_box((read.to_string(), serde_json::to_string(&read.threads).unwrap()));
    }
}

/// What a process has mapped: an ELF image in memory or in a file, a zip file of them, or a JIT's map.
pub fn elf_image(bytes: &[u8]) {
    use symidx_model::{ElfBytes, ElfImage};
    let file = file_of(bytes);
    let read = |bytes| {
        let image = ElfImage::parse(bytes)?;
        let starts = image.segments.iter().map(|segment| segment.address);
        let starts = starts.chain(image.code_sections().into_iter().map(|code| code.start)).take(ITEMS);
        let code: Vec<_> = starts.map(|start| image.loaded_at(start, 64)).collect();
        Some((image.build_id(), image.is_relocatable, image.is_debug_only(), image.some_functions(), code))
    };
    assert_eq!(read(ElfBytes::Slice(bytes)), read(ElfBytes::File(file.as_file(), 0)));
    black_box(read(ElfBytes::Memory(file.as_file(), 0)));
    let range = 0..u64::MAX;
    let backing = Backing::new(file.path().as_os_str().as_bytes(), &range, BUNDLE.build_id(), None);
    let mut mappings = Mappings::default();
    mappings.insert(Mapping { range, offset: 0, is_executable: true, file: Arc::new(backing.into()) });
    black_box(reading_symbolizer().open_recorded(&Arc::default(), None, mappings).locate(0));
    black_box(symidx_model::parse_perf_map(&String::from_utf8_lossy(bytes)));
}

/// The drop-ins read a file's own sections, symbols and variables.
pub fn drop_in_file(bytes: &[u8]) {
    let opened = binary::Binary::open(file_of(bytes).path(), &reading_symbolizer(), &OpenOptions::default());
    let Ok(binary) = opened else { return };
    let starts = binary.all_file_symbols().map(|symbol| symbol.start);
    for address in starts.chain(binary.sections.iter().map(|it| it.address)).take(ITEMS).chain([0, u64::MAX])
    {
        assert!(binary.file_symbols(address).iter().all(|symbol| symbol.start <= address));
        black_box((
            binary.file_address(address),
            binary.follows_code_symbol(address),
            binary.declaration(address),
        ));
    }
    black_box((binary.relative_path("/a.c"), binary.symbols_named("main"), binary.has_section(".text")));
}

/// Any text may be a list of servers or of headers. Nothing connects to them.
pub fn servers(bytes: &[u8]) {
    let (text, mut servers) = (String::from_utf8_lossy(bytes), Servers::default());
    servers.set_urls(&text, &text);
    servers.set_headers(&text);
    assert!(servers.index_urls.iter().all(|url| !url.contains(char::is_whitespace)));
    // A line end would start another header.
    assert!(servers.headers.iter().all(|(name, value)| !format!("{name}{value}").contains(['\r', '\n'])));
    black_box(format!("{servers:?}"));
}

/// A child's arguments, with a null byte between each two, or what it reports. What is accepted is written back as it was.
pub fn child(bytes: &[u8]) {
    let arguments = bytes.split(|&byte| byte == 0).map(|argument| OsStr::from_bytes(argument).into());
    if let Some(request) = protocol::BuildRequest::from_arguments(arguments) {
        assert_eq!(protocol::BuildRequest::from_arguments(request.to_arguments().into_iter()), Some(request));
    }
    let (warnings, _) = protocol::decode_reports(&String::from_utf8_lossy(bytes));
    let written: String = warnings.iter().map(protocol::encode_report).collect();
    assert_eq!(protocol::decode_reports(&written), (warnings, ""));
}
