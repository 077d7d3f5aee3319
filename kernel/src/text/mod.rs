//! Layouts from text: logs, traces and the kernel's own files.

use crate::identity::KernelIdentity;
use crate::statement::{LoadedModule, Slide, Statement, list_statements};
use symidx_base::text::{self, parse_hex};
use symidx_model::{Miss, PAGE_SIZE, Reason, SymbolList, addresses_hidden};
use vmcoreinfo::VmcoreInfo;

mod log_line;
mod vmcoreinfo;

pub(crate) use log_line::{parse_log_line, parse_seconds};

/// x86-64 moves its kernel by a multiple of this, within the first `X86_SLIDE_RANGE` bytes.
pub(crate) const X86_SLIDE_STEP: u64 = 2 << 20;
const X86_SLIDE_RANGE: u64 = 1 << 30;

/// What `text` says: a symbol list, `/proc/modules`, `last_boot_info`, VMCOREINFO, a log or trace,
/// or lines of `SYMBOL=ADDRESS` and `[MODULE]=ADDRESS`.
pub fn parse_text(text: &str) -> Result<Vec<Statement>, Miss> {
    let text = text.trim_start_matches('\u{feff}');
    // Mail and web pages turn spaces into these.
    let respaced = (text.contains('\u{a0}') || text.contains("=C2=A0") || text.contains("&nbsp;"))
        .then(|| text.replace('\u{a0}', " ").replace("=C2=A0", " ").replace("&nbsp;", " "));
    let text = respaced.as_deref().unwrap_or(text);
    if SymbolList::is_list(text) {
        return Ok(list_statements(SymbolList::parse(text)?));
    }
    if text.trim().is_empty() {
        return Err(Reason::MissingComponent.because("it is empty"));
    }
    if text.trim() == "# Current" {
        return Err(Reason::MissingComponent
            .because("the trace is of the current boot: use the target `kernel`, or a snapshot"));
    }
    // In a log, a small number after `=` is a field such as `flags=0x10`. But s390 has its kernel that low.
    let is_table = text::lines(text)
        .map(str::trim)
        .all(|line| line.is_empty() || line.starts_with('#') || parse_table_line(line, true).is_some());
    let mut statements = Vec::new();
    let mut identity = None;
    let mut vmcoreinfo = VmcoreInfo::default();
    for line in text::lines(text).filter(|line| !vmcoreinfo.read_line(line)) {
        let mut said = parse_log_line(line);
        if said.is_empty() {
            said.extend(parse_table_line(line.trim(), is_table));
        }
        if !said.is_empty() {
            // Only `last_boot_info` has this line.
            statements.extend(line.trim_end().ends_with("[kernel]").then_some(Statement::OtherBoot));
            statements.append(&mut said);
            // A log may go on into another kernel's boot: what counts is the one that gave the addresses.
            statements.extend(identity.take().map(Statement::Identity));
        } else if let Some(found) =
            KernelIdentity::of_banner(line).or_else(|| KernelIdentity::of_header(line))
        {
            identity = Some(found);
        }
    }
    vmcoreinfo.add_to(&mut statements);
    if statements.is_empty() {
        return Err(Reason::MissingComponent.because("no line in it gives a kernel's or a module's address"));
    }
    Ok(statements)
}

/// `is_table` is whether the whole text has nothing but such lines.
fn parse_table_line(line: &str, is_table: bool) -> Option<Statement> {
    if let Some(delta) = line.strip_prefix("text delta:") {
        return delta.trim().parse().ok().map(Statement::TextDelta);
    }
    if let Some((name, address)) =
        line.split_once('=').filter(|(name, _)| !name.trim().contains(char::is_whitespace))
    {
        let name = name.trim();
        let address = parse_hex(address.trim())?;
        return match name.strip_prefix('[').and_then(|name| name.strip_suffix(']')) {
            Some(module) => Some(Statement::Load(LoadedModule::at_base(module, address))),
            None => {
                let is_address = address >> 31 != 0 || (address != 0 && (is_table || name == "_stext"));
                (is_address && is_symbol_name(name))
                    .then(|| Statement::Slide(Slide::Symbol(name.into(), address)))
            }
        };
    }
    let is_module_name =
        |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    Some(match line.split_whitespace().collect::<Vec<_>>()[..] {
        // last_boot_info has `_text` here. Its first versions had x86-64's slide.
        [value, "[kernel]"] => Statement::Slide(match parse_hex(value)? {
            slide if slide < X86_SLIDE_RANGE && slide % X86_SLIDE_STEP == 0 => Slide::Offset(slide),
            address => Slide::Symbol("_text".into(), address),
        }),
        [base, module] if base.len() >= 8 && is_module_name(module) => {
            // A frame of `perf script -F ip,sym` looks the same, but seldom starts a page.
            let base = parse_hex(base).filter(|base| is_table || base % PAGE_SIZE == 0)?;
            Statement::Load(LoadedModule::at_base(module, base))
        }
        _ => match proc_modules_line(line)? {
            LoadedModule { base: None, .. } => Statement::Unavailable(addresses_hidden()),
            module => Statement::Load(module),
        },
    })
}

/// Unlike a register's name, or a key of VMCOREINFO such as `CRASHTIME` or `NUMBER(phys_base)`.
fn is_symbol_name(name: &str) -> bool {
    name.bytes().any(|byte| byte.is_ascii_lowercase())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.$".contains(&byte))
}

/// `NAME SIZE USES DEPENDENTS STATE ADDRESS (TAINTS)`.
pub fn proc_modules_line(line: &str) -> Option<LoadedModule> {
    let [name, size, uses, _, "Live" | "Loading" | "Unloading", base, ref rest @ ..] =
        line.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    Some(LoadedModule {
        name: name.into(),
        base: Some(parse_hex(base)?).filter(|&base| base != 0),
        size: size.parse().ok(),
        // `print_unload_info` in `kernel/module/procfs.c`.
        is_unload_unsupported: uses == "-",
        is_out_of_tree: rest.iter().any(|taints| taints.contains('O')),
        ..LoadedModule::default()
    })
}

#[cfg(test)]
mod tests {
    use super::{LoadedModule, Slide, Statement, parse_text};

    #[test]
    fn each_form_is_one_statement() {
        let base = Statement::Load(LoadedModule::at_base("nf_nat", 0xffff_ffff_c000_0000));
        for (text, expected) in [
            (
                "[ 1.0] Kernel Offset: 0x200000 from 0xffffffff81000000",
                Statement::Slide(Slide::Offset(0x20_0000)),
            ),
            ("Kernel Offset: disabled", Statement::Slide(Slide::Offset(0))),
            (
                "_stext = 0xffffffff81000000",
                Statement::Slide(Slide::Symbol("_stext".into(), 0xffff_ffff_8100_0000)),
            ),
            ("_stext=0x100000", Statement::Slide(Slide::Symbol("_stext".into(), 0x10_0000))),
            ("# s390\rvfs_read=0x4a3000\r", Statement::Slide(Slide::Symbol("vfs_read".into(), 0x4a_3000))),
            ("c1000000\t[kernel]", Statement::Slide(Slide::Symbol("_text".into(), 0xc100_0000))),
            ("3ffe0100000\t[kernel]", Statement::Slide(Slide::Symbol("_text".into(), 0x3ff_e010_0000))),
            ("1e000000\t[kernel]", Statement::Slide(Slide::Offset(0x1e00_0000))),
            ("[nf-nat]=ffffffffc0000000", base.clone()),
            ("ffffffffc0000000\tnf_nat", base),
            ("text delta:\t-4096", Statement::TextDelta(-4096)),
            (
                "rmmod-7 [000] 2.5: module_free: loop",
                Statement::Unload { name: "loop".into(), time: 2_500_000_000 },
            ),
        ] {
            let other_boot = text.ends_with("[kernel]").then_some(Statement::OtherBoot);
            assert_eq!(parse_text(text), Ok(other_boot.into_iter().chain([expected]).collect()), "{text}");
        }
        for text in ["flags=0x10\nhello\n", "CRASHTIME=1700000000\nNUMBER(kimage_voffset)=0xffff7fff3fe00000"]
        {
            assert!(parse_text(text).is_err(), "{text}");
        }
    }
}
