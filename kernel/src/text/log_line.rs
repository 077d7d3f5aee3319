//! What one line of a log or trace says of a layout.

use crate::statement::{KernelMapping, LoadedModule, Slide, Statement};
use symidx_base::text::parse_hex;
use symidx_model::BuildId;

/// MIPS and LoongArch move their kernels by multiples of this.
const RELOCATION_STEP: u64 = 64 << 10;

/// What `line` says, which is mostly nothing.
pub fn parse_log_line(line: &str) -> Vec<Statement> {
    if let Some((_, record)) = line.split_once("PERF_RECORD_MMAP") {
        return perf_mapping(record).unwrap_or_default();
    }
    let slide = logged_slide(line).map(|slide| Statement::Slide(Slide::Offset(slide)));
    Vec::from_iter(slide.or_else(|| module_event(line)))
}

/// The slide that a panic prints. s390 and arm print none.
fn logged_slide(line: &str) -> Option<u64> {
    // `dump_kernel_offset` on x86, arm64, riscv and powerpc.
    if let Some((before, rest)) = line.split_once("Kernel Offset: ") {
        let (word, after) = first_word(rest);
        if word == "disabled" {
            return Some(0);
        }
        // The kernel goes on with ` from`. Without that the number may be cut, unless a person typed the line.
        return parse_hex(word).filter(|_| !after.is_empty() || before.trim().is_empty());
    }
    // `show_kernel_relocation` on MIPS and LoongArch. MIPS prints with `%pK`, so it may be a hash or 0.
    let (_, rest) = line.split_once("Kernel relocated by ")?;
    parse_hex(first_word(rest).0).filter(|&slide| slide != 0 && slide % RELOCATION_STEP == 0)
}

/// The first letters and digits of `text`, and what follows them.
fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(text.len()))
}

/// What follows `PERF_RECORD_MMAP` in `perf script --show-mmap-events`:
/// `2 PID/TID: [START(SIZE) @ OFFSET <BUILD_ID>]: PERMISSIONS NAME`, perhaps without the `2` and the build ID.
fn perf_mapping(record: &str) -> Option<Vec<Statement>> {
    // The host's kernel has process -1.
    let (_, rest) = record.trim_start_matches('2').strip_prefix(" -1/")?.split_once(": [")?;
    let (start, rest) = rest.split_once('(')?;
    let (size, rest) = rest.split_once(") @ ")?;
    let (details, rest) = rest.split_once("]: ")?;
    let (_permissions, name) = rest.trim_end().split_once(' ')?;
    let mapping = KernelMapping {
        name,
        start: parse_hex(start)?,
        size: parse_hex(size),
        offset: parse_hex(details.split(' ').next()?)?,
        build_id: details.split_once('<').and_then(|(_, id)| BuildId::from_padded_hex(id.strip_suffix('>')?)),
        time: None,
    };
    Some(mapping.into_statements())
}

/// A trace's `module_text_offsets` or `module_free` event.
fn module_event(line: &str) -> Option<Statement> {
    if let Some((before, rest)) = line.split_once("module_text_offsets: ") {
        return Some(Statement::Load(LoadedModule { loaded_at: event_time(before), ..text_offsets(rest)? }));
    }
    let (before, rest) = line.split_once("module_free: ")?;
    Some(Statement::Unload { name: rest.split_whitespace().next()?.into(), time: event_time(before)? })
}

/// `NAME text_offset=0xHEX text_size=DEC init_offset=0xHEX init_size=DEC`.
fn text_offsets(fields: &str) -> Option<LoadedModule> {
    let field = |name: &str| fields.split_whitespace().find_map(|word| word.strip_prefix(name));
    let has_init = field("init_size=").is_some_and(|size| size != "0");
    Some(LoadedModule {
        size: field("text_size=").and_then(|size| size.parse().ok()),
        init_base: field("init_offset=").and_then(parse_hex).filter(|_| has_init),
        is_relative: true,
        ..LoadedModule::at_base(fields.split_whitespace().next()?, parse_hex(field("text_offset=")?)?)
    })
}

/// The `SECONDS.FRACTION:` that precedes an event's name.
fn event_time(before: &str) -> Option<u64> {
    parse_seconds(before.trim_end().strip_suffix(':')?.rsplit(char::is_whitespace).next()?)
}

/// Nanoseconds, from seconds as traces print them.
pub fn parse_seconds(seconds: &str) -> Option<u64> {
    let (whole, fraction) = seconds.split_once('.').unwrap_or((seconds, ""));
    let nanoseconds: u64 = format!("{fraction:0<9}").get(..9)?.parse().ok()?;
    whole.parse::<u64>().ok()?.checked_mul(1_000_000_000)?.checked_add(nanoseconds)
}

#[cfg(test)]
mod tests {
    use super::{LoadedModule, Slide, Statement, logged_slide, parse_log_line, parse_seconds};

    #[test]
    fn each_architecture_spells_its_slide_in_its_own_way() {
        for (line, slide) in [
            ("[ 1.0] Kernel Offset: 0x200000 from 0xffffffff81000000 (relocation range: x)", Some(0x20_0000)),
            ("[ 1.0] Kernel Offset: 0x3c5e0a400000 from 0xffff800080000000", Some(0x3c5e_0a40_0000)),
            ("[ 1.0] Kernel Offset: disabled", Some(0)),
            (r#"  "msg": "Kernel Offset: disabled""#, Some(0)),
            ("Kernel Offset: 0x200000", Some(0x20_0000)),
            ("[ 1.0] Kernel Offset: 0x2000", None),
            ("[ 1.0] Kernel relocated by 0x1a30000", Some(0x1a3_0000)),
            ("[ 1.0] Kernel relocated by 0x00000000", None),
            ("[ 1.0] Kernel relocated by 0x5e1f37c2", None),
            ("[ 1.0] Kernel relocated by 0x(____ptrval____)", None),
        ] {
            assert_eq!(logged_slide(line), slide, "{line}");
        }
    }

    #[test]
    fn perf_maps_the_image_and_modules_but_no_process() {
        let parse = |record: &str| parse_log_line(&format!("swapper 0 [000] 0.000000: PERF_RECORD_{record}"));
        assert_eq!(
            parse("MMAP -1/0: [0xc1000100(0x900000) @ 0xc1000000]: x [kernel.kallsyms]_text"),
            [Statement::Slide(Slide::Symbol("_text".into(), 0xc100_0000)), Statement::ImageEnd(0xc190_0100)]
        );
        let module = LoadedModule { size: Some(0x4000), ..LoadedModule::at_base("snd_pcm", 0xf800_0000) };
        for name in ["/lib/modules/6.1.ko/snd-pcm.ko.xz", "[snd_pcm]"] {
            let record = format!("MMAP -1/0: [0xf8000000(0x4000) @ 0]: x {name}");
            assert_eq!(parse(&record), [Statement::Load(module.clone())]);
        }
        assert_eq!(
            parse("MMAP2 -1/0: [0xf8000000(0x4000) @ 0 <abcd1234>]: ---p /snd-pcm.ko"),
            [Statement::Load(LoadedModule { build_id: "abcd1234".parse().ok(), ..module })]
        );
        assert!(matches!(
            parse("MMAP -1/0: [0(0) @ 0]: x [kernel.kallsyms]_text")[..],
            [Statement::Unavailable(_)]
        ));
        for record in [
            "MMAP2 7/7: [0x7f000000(0x2000) @ 0 00:00 0 0]: r-xp [vdso]",
            "MMAP -1/0: [0xfffffe0000006000(0x1000) @ 0x1000]: x __entry_SYSCALL_64_trampoline",
            "MMAP -1/0: [0xf8000000(0x4000) @ 0]: x /lib/modules/6.1/snd",
        ] {
            assert_eq!(parse(record), [], "{record}");
        }
    }

    #[test]
    fn padding_is_no_part_of_a_build_id() {
        let ids = [format!("{:0<40}", "1122334455667788"), "0".repeat(40), "1".repeat(40)];
        let sizes = ids.map(|hex| symidx_model::BuildId::from_padded_hex(&hex).map(|id| id.as_bytes().len()));
        assert_eq!(sizes, [Some(8), None, Some(20)]);
    }

    #[test]
    fn seconds_become_nanoseconds() {
        assert_eq!(["3", "0.000001", "1.x"].map(parse_seconds), [Some(3_000_000_000), Some(1000), None]);
    }
}
