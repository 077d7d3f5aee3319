//! The sizes and source lines of the running kernel's BPF programs, which kallsyms does not give.

use super::btf;
use super::syscall::{self, Program};
use std::collections::HashMap;
use std::sync::Arc;
use symidx_model::{ListedModule, NamedRange, SourceLine};

const CAP_SYS_ADMIN: u32 = 21;
/// The low bits of `bpf_line_info::line_col`.
const COLUMN_BITS: u32 = 10;

/// Completes the names that the running kernel's kallsyms gave. What the kernel refuses is left as it is.
pub fn describe_programs(modules: &mut [ListedModule]) {
    let Some(listed) = modules.iter_mut().find(|module| module.name == "bpf") else { return };
    // A sandbox may kill a process for calling `bpf`, so it is not called in vain.
    if !may_list_programs() {
        return;
    }
    // Programs from one object file share their BTF, and are loaded one after another.
    let mut last_btf = (0, Vec::new());
    for program in syscall::programs() {
        if !program.lines.is_empty() && last_btf.0 != program.btf_id {
            last_btf = (program.btf_id, syscall::btf(program.btf_id).unwrap_or_default());
        }
        describe(&program, &last_btf.1, &mut listed.symbols);
    }
}

fn may_list_programs() -> bool {
    let status = std::fs::read("/proc/thread-self/status").unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let mask =
        status.lines().find_map(|line| symidx_base::text::parse_hex(line.strip_prefix("CapEff:")?.trim()));
    mask.is_some_and(|mask| mask >> CAP_SYS_ADMIN & 1 == 1)
}

fn describe(program: &Program, btf: &[u8], symbols: &mut [NamedRange]) {
    let mut files = HashMap::<u32, Option<Arc<str>>>::new();
    for function in &program.functions {
        let position = symbols.partition_point(|symbol| symbol.start < function.start);
        // Since kallsyms was read, another program may have taken the memory.
        let prefixes = [function.tag, program.tag].map(|tag| format!("bpf_prog_{}", hex::encode(tag)));
        let is_its_own = |it: &&mut NamedRange| {
            it.start == function.start && prefixes.iter().any(|prefix| it.name.starts_with(prefix))
        };
        let Some(symbol) = symbols.get_mut(position).filter(is_its_own) else { continue };
        let lines = program.lines.iter().filter_map(|line| {
            let offset = line.address.checked_sub(function.start).filter(|&it| it < function.size.into())?;
            let file = files.entry(line.file).or_insert_with(|| btf::string(btf, line.file).map(Arc::from));
            let number = line.position >> COLUMN_BITS;
            let column = line.position % (1 << COLUMN_BITS);
            Some(file.clone().map(|file| SourceLine { offset: offset as u32, file, line: number, column }))
        });
        // Without one of the rows, its code would get the line before.
        symbol.set_lines(lines.collect::<Option<_>>().unwrap_or_default());
        symbol.extent = function.size.into();
    }
}

#[cfg(test)]
mod tests {
    use super::describe;
    use super::syscall::{Function, Line, Program};
    use symidx_model::NamedRange;

    #[test]
    fn each_function_gets_its_own_lines_unless_another_program_is_there() {
        let header = [0xeb9f_u32, 24, 0, 0, 0, 9].map(u32::to_ne_bytes).concat();
        let btf = [&header[..], b"\0a.c\0b.h\0"].concat();
        let function = |start| Function { start, size: 0x20, tag: [0xab; 8] };
        let line = |address, file, line: u32| Line { address, file, position: line << 10 | 3 };
        let program = Program {
            tag: [0xef; 8],
            btf_id: 1,
            functions: [0x200, 0x100, 0x300, 0x400].map(function).into(),
            lines: vec![
                line(0x200, 1, 7),
                line(0x208, 5, 2),
                line(0x104, 1, 9),
                line(0x300, 1, 4),
                line(0x400, 1, 5),
                line(0x408, 99, 6),
            ],
        };
        let mut symbols = [(0x100, "ab"), (0x200, "ef"), (0x300, "cd"), (0x400, "ab")]
            .map(|(start, tag)| NamedRange::new(format!("bpf_prog_{}_f", tag.repeat(8)), start, 0x100, b't'));
        describe(&program, &btf, &mut symbols);
        let at =
            |symbol: usize, offset| symbols[symbol].line_at(offset).map(|it| (&*it.file, it.line, it.column));
        assert_eq!([at(0, 3), at(0, 4)], [None, Some(("a.c", 9, 3))]);
        assert_eq!([at(1, 7), at(1, 8)], [Some(("a.c", 7, 3)), Some(("b.h", 2, 3))]);
        assert_eq!([at(2, 0), at(3, 8)], [None, None]);
        assert_eq!(symbols.each_ref().map(|symbol| symbol.extent), [0x20, 0x20, 0x100, 0x20]);
    }
}
