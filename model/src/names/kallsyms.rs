//! `/proc/kallsyms` and `System.map`.

use super::table::{NamedRange, is_code};
use crate::miss::{Miss, Reason};
use symidx_base::text::{self, parse_hex};

/// The smallest page of any supported machine.
pub const PAGE_SIZE: u64 = 4096;
/// No kernel function is this long; a wider gap is between two areas of memory.
const MAX_EXTENT: u64 = 1 << 20;

/// The symbols of the kernel image, of one module, or of a pseudo-module such as `bpf`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ListedModule {
    /// Its name; empty for the kernel image.
    pub name: String,
    /// Its symbols, by address. Among aliases the preferred name comes last.
    pub symbols: Vec<NamedRange>,
}

/// A parsed symbol list.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SymbolList {
    /// The kernel image first, then modules as they appear.
    pub modules: Vec<ListedModule>,
}

/// `ADDRESS TYPE NAME`, then `[MODULE]` in kallsyms.
struct Line<'a> {
    pub address: u64,
    kind: u8,
    pub name: &'a str,
    module: &'a str,
}

fn parse_line(line: &str) -> Option<Line<'_>> {
    let mut words = line.split_ascii_whitespace();
    let address = parse_hex(words.next().filter(|word| word.len() >= 8)?)?;
    let (&[kind], name) = (words.next()?.as_bytes(), words.next()?) else { return None };
    let module = words.next().and_then(|word| word.strip_prefix('[')?.strip_suffix(']'));
    // `""` points nowhere, and glibc's `memcmp` takes a hundred nanoseconds for such a one.
    Some(Line { address, kind, name, module: module.unwrap_or(&line[..0]) })
}

/// What a list whose addresses are all 0 means.
pub fn addresses_hidden() -> Miss {
    Reason::AddressesHidden.because("kernel addresses read as 0: kernel.kptr_restrict hides them; run as root or with CAP_SYSLOG, with that sysctl below 2")
}

impl SymbolList {
    /// Whether a file that starts with `start` is a symbol list.
    pub fn is_list(start: &str) -> bool {
        entries(start).next().is_some_and(|(line, _)| parse_line(line).is_some())
    }

    /// Reads a list. It has no sizes, so each symbol reaches to the next.
    pub fn parse(text: &str) -> Result<Self, Miss> {
        if text.len() < 256 && text.contains("The real System.map") {
            return Err(Reason::MissingSymbols.because(
                "this is Debian's placeholder: the real System.map is in the kernel's linux-image-VERSION-dbg package, under /usr/lib/debug/boot",
            ));
        }
        let mut lines = Vec::new();
        for (line, number) in entries(text) {
            lines.push(parse_line(line).ok_or_else(|| {
                Reason::MissingSymbols.because(format_args!("line {number} is not `ADDRESS TYPE NAME`"))
            })?);
        }
        if !lines.is_empty() && lines.iter().all(|line| line.address == 0) {
            return Err(addresses_hidden());
        }
        lines.retain(names_an_address);

        let mut list = Self { modules: vec![ListedModule::default()] };
        let mut positions = foldhash::HashMap::default();
        for line in lines.iter().filter(|line| !line.module.is_empty()) {
            positions.entry(line.module).or_insert_with(|| {
                list.modules.push(ListedModule { name: line.module.into(), symbols: Vec::new() });
                list.modules.len() - 1
            });
        }
        // kallsyms lists the name that the kernel prints first; a real name still beats a linker's mark.
        lines.reverse();
        lines.sort_by(|a, b| {
            a.address.cmp(&b.address).then_with(|| is_linker_mark(b.name).cmp(&is_linker_mark(a.name)))
        });
        let mut groups = lines.chunk_by(|a, b| a.address == b.address).peekable();
        while let Some(aliases) = groups.next() {
            let next = groups.peek().map(|next| &next[0]);
            for line in aliases {
                let range = NamedRange::new(line.name, line.address, extent(line, next), line.kind);
                list.modules[if line.module.is_empty() { 0 } else { positions[line.module] }]
                    .symbols
                    .push(range);
            }
        }
        Ok(list)
    }

    /// The address of the kernel image's symbol `name`.
    pub fn address_of(&self, name: &str) -> Option<u64> {
        self.modules.first()?.symbols.iter().find(|symbol| &*symbol.name == name).map(|symbol| symbol.start)
    }
}

/// The lines that should each hold a symbol, with their numbers.
fn entries(list: &str) -> impl Iterator<Item = (&str, usize)> {
    text::lines(list.trim_start_matches('\u{feff}')).zip(1..).filter(|(line, _)| !is_addressless(line))
}

fn is_addressless(line: &str) -> bool {
    match line.trim().as_bytes() {
        // `nm` lists undefined symbols without an address.
        [] | [b'U' | b'w' | b'v', b' ', ..] => true,
        // A comment or a pasted command.
        [b'#', ..] | [b'$', b' ', ..] => true,
        // The headings of `trace-cmd dump --kallsyms`.
        heading @ [b'[', ..] => heading.ends_with(b" bytes]"),
        _ => false,
    }
}

fn names_an_address(line: &Line<'_>) -> bool {
    // A livepatch keeps its undefined symbols, at the addresses that they resolved to. kallsyms gives them
    // as `u`, or as `?` if they are the patch's own kind (`elf_type` in `kernel/module/kallsyms.c`).
    let is_imported = !line.module.is_empty() && (line.kind == b'u' || line.name.starts_with(".klp.sym."));
    // arm64 links parts of its kernel with a prefix on every symbol, even on the assembler's own.
    let prefixes = ["__kvm_nvhe_", "__pi_", "__efistub_"];
    let bare = prefixes.iter().find_map(|prefix| line.name.strip_prefix(prefix)).unwrap_or(line.name);
    let is_assemblers = bare.starts_with('$') || bare.starts_with(".L") || matches!(bare, "L0" | "L0\x01");
    !b"AaNnU".contains(&line.kind) && !is_imported && !is_assemblers
}

fn extent(line: &Line<'_>, next: Option<&Line<'_>>) -> u64 {
    if matches!(line.name, "_etext" | "_einittext" | "_edata" | "_end" | "__per_cpu_end") {
        return 1;
    }
    // What follows a module's last symbol is unknown, but memory is handed out in pages.
    let to_page_end = PAGE_SIZE - line.address % PAGE_SIZE;
    match next.map(|next| (next, next.address - line.address)) {
        Some((next, distance))
            if next.module == line.module
                && distance <= MAX_EXTENT
                && (line.module.is_empty() || is_code(next.kind) == is_code(line.kind)) =>
        {
            distance
        }
        Some((_, distance)) => distance.min(to_page_end),
        None => to_page_end,
    }
}

fn is_linker_mark(name: &str) -> bool {
    let is_bound = ["__start_", "__stop_", "__end_"].iter().any(|prefix| name.starts_with(prefix))
        || name.ends_with("_text_start")
        || name.ends_with("_text_end");
    is_bound || matches!(name, "_text" | "_stext" | "_sinittext")
}

#[cfg(test)]
mod tests {
    use super::SymbolList;
    use crate::miss::Reason;

    #[test]
    fn a_symbol_reaches_to_the_next_of_its_module() {
        let text = "ffffffff81000000 T startup\nffffffff81000000 T _stext\n  U undefined\n\
                    ffffffff81000040 t next\nffffffffc0000ff0 t last\t[loop]\n";
        let list = SymbolList::parse(text).unwrap();
        let symbols = |at: usize| -> Vec<_> {
            list.modules[at].symbols.iter().map(|symbol| (&*symbol.name, symbol.extent)).collect()
        };
        assert_eq!(symbols(0), [("_stext", 0x40), ("startup", 0x40), ("next", 0xfc0)]);
        assert_eq!((&*list.modules[1].name, symbols(1)), ("loop", vec![("last", 0x10)]));
    }

    #[test]
    fn headings_imports_and_mapping_symbols_name_nothing() {
        let text = "\t[Kallsyms, 7 bytes]\rc1000000 T read\rc1000000 u read\t[fix]\rc1000004 t __pi_$x\r\
                    c1000008 t __kvm_nvhe_.L1\rc100000c ? .klp.sym.vmlinux.a,0\t[fix]\rc1000040 T write\r";
        assert!(SymbolList::is_list(text));
        let [image] = &SymbolList::parse(text).unwrap().modules[..] else { panic!("a module has symbols") };
        let symbols: Vec<_> = image.symbols.iter().map(|symbol| (&*symbol.name, symbol.extent)).collect();
        assert_eq!(symbols, [("read", 0x40), ("write", 0xfc0)]);
    }

    #[test]
    fn zeroes_and_rubbish_are_refused() {
        let hidden = SymbolList::parse("0000000000000000 T _stext\n").unwrap_err();
        assert_eq!(hidden.reason, Reason::AddressesHidden);
        assert!(SymbolList::parse("ffffffff81000000 T a\nrubbish\n").unwrap_err().detail.contains("line 2"));
    }
}
