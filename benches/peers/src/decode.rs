//! `symidx decode` on the texts that are hardest for it: no frame twice, and a kernel that keeps changing.

use crate::scores::{Scores, Target};
use crate::{corpus, kernel, measure};
use anyhow::{Context, Result, ensure};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use symidx_reader::{MappedIndex, Symbol};

const ROUNDS: usize = 5;
/// Of each function's first bytes, this many are frames.
const OFFSETS: u64 = 16;
const SLIDE: &str = "Kernel Offset: 0x0";

/// Gives the part of a text that has this number.
type Part<'a> = &'a dyn Fn(usize) -> String;

/// A job for each text, with the file that it reads. Every text must get lines.
fn decoders(
    bundle: &Path,
    scratch: &Path,
    texts: &[&str],
    layout: Option<&str>,
) -> Result<Vec<(Command, PathBuf)>> {
    let mut jobs = Vec::new();
    for (number, text) in texts.iter().enumerate() {
        let file = scratch.join(format!("text {number}"));
        fs::write(&file, text)?;
        let mut decode = corpus::symidx(["decode".as_ref(), bundle])?;
        // With no other layout, the text is its own, as a trace with module events is.
        decode.arg("--layout").arg(layout.map_or(file.as_path(), Path::new));
        let decoded = String::from_utf8(decode.stdin(fs::File::open(&file)?).output()?.stdout)?;
        ensure!(4 * decoded.matches(".c:").count() > text.lines().count(), "{decode:?} found few lines");
        jobs.push((decode, file));
    }
    Ok(jobs)
}

/// The wall time of each job in each round.
fn time(jobs: Vec<(Command, PathBuf)>) -> Result<Vec<Vec<f64>>> {
    let (commands, files): (Vec<_>, Vec<_>) = jobs.into_iter().unzip();
    let jobs = Vec::from_iter(commands.into_iter().zip(files.iter().map(|file| Some(file.as_path()))));
    Ok(measure::in_turns(&jobs, ROUNDS)?
        .iter()
        .map(|round| round.iter().map(|cost| cost.seconds).collect())
        .collect())
}

fn named_frame(symbol: &Symbol<'_>, offset: u64) -> String {
    format!("[  123.456789]  {}+{offset:#x}/{:#x}\n", symbol.name, symbol.size)
}

pub fn measure(scratch: &Path, scores: &mut Scores) -> Result<()> {
    let bundle = scratch.join("bundle");
    ensure!(kernel::build(&bundle)?.output()?.status.success(), "build-kernel failed");
    let index = MappedIndex::open(&bundle)?;
    let image = index.index().main_object();
    let has_line =
        |symbol: &Symbol<'_>| image.frames(symbol.start).flatten().any(|frame| frame.line.is_some());
    let mut functions = Vec::from_iter(
        image.symbols().flatten().filter(|it| it.is_code && it.size > OFFSETS && has_line(it)),
    );
    functions.dedup_by_key(|symbol| symbol.start);

    let in_order =
        Vec::from_iter(functions.iter().flat_map(|symbol| (1..=OFFSETS).map(move |offset| (symbol, offset))));
    let mut shuffled = in_order.clone();
    shuffled.sort_by_key(|(symbol, offset)| (symbol.start + offset).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    for (order, frames) in [("in order", &in_order), ("shuffled", &shuffled)] {
        let raw = String::from_iter(
            frames.iter().map(|(symbol, offset)| format!(" => {:x}\n", symbol.start + offset)),
        );
        let named = String::from_iter(frames.iter().map(|&(symbol, offset)| named_frame(symbol, offset)));
        let [addresses, names] = [false, true].map(|is_named| {
            let query = |&(symbol, offset): &(&Symbol<'_>, u64)| match is_named {
                true => format!(
                    "{}+{offset:#x}
",
                    symbol.name
                ),
                false => format!(
                    "{:#x}
",
                    symbol.start + offset
                ),
            };
            String::from_iter(frames.iter().map(query))
        });
        let mut jobs = decoders(&bundle, scratch, &[&raw, &named], Some(SLIDE))?;
        for (name, queries) in [("names", names), ("addresses", addresses)] {
            fs::write(scratch.join(name), queries)?;
            jobs.push((corpus::symidx(["lookup".as_ref(), bundle.as_path()])?, scratch.join(name)));
        }
        let rounds = time(jobs)?;
        let kinds = [
            ("`decode`, no frame twice, raw addresses", 2.5),
            ("`decode`, no frame twice, names", 2.5),
            ("`lookup` of `NAME+OFFSET`,", 2.0),
        ];
        for (position, (what, target)) in kinds.into_iter().enumerate() {
            let ratios = rounds.iter().map(|round| round[position] / round[3]);
            scores.add(
                format!("{what} {order}: time, to `lookup` by address"),
                Target::AtMost(target),
                ratios,
            );
        }
    }

    let stext = image.symbols_named(b"_stext").next().context("no _stext")??.start;
    let modules = index.index().objects().skip(1).filter(|module| module.has_lines());
    let modules = modules.map(|module| Ok(module.name()?.to_string())).collect::<Result<Vec<_>>>()?;
    let frame = |number: usize| named_frame(&functions[number % functions.len()], 5);
    // A module stays until its turn comes round again.
    let event = |number: usize| {
        let (slot, prefix) = (number % modules.len(), format!("modprobe-1 [000] ..... {number}."));
        let (name, offset) = (&modules[slot], 0xffff_ffff_c000_0000 - stext + (slot as u64) * (1 << 19));
        let load = format!(
            "module_text_offsets: {name} text_offset={offset:#x} text_size=4096 init_offset=0x0 init_size=0"
        );
        format!(
            "{prefix}100000: module_free: {name}\n{prefix}200000: {load}\n{prefix}300000: kfree: call_site={:#x}\n{}",
            stext + offset + 0x20,
            frame(number)
        )
    };
    let (release, version) =
        (image.kernel_release()?.unwrap_or_default(), image.kernel_version()?.unwrap_or_default());
    let boot = |number: usize| {
        let slide = format!("Kernel Offset: {:#x} from 0xffffffff81000000", (number % 256) << 21);
        format!(
            "[    0.000000] Linux version {release} (builder@host) (gcc 12) {version}\n{}[  124.000000] {slide}\n",
            frame(number)
        )
    };
    let growing: [(&str, Part<'_>, usize, Option<&str>); 4] = [
        ("frames", &frame, 50_000, Some(SLIDE)),
        ("module events", &event, 5000, Some(SLIDE)),
        (
            "module events, given as the layout too",
            &|number| format!("{}{}", if number == 0 { "Kernel Offset: 0x0\n" } else { "" }, event(number)),
            5000,
            None,
        ),
        ("boots", &boot, 200, Some("[xfs]=0xffffffffc0400000")),
    ];
    for (what, part, count, layout) in growing {
        let [short, long] = [count, 10 * count].map(|count| String::from_iter((0..count).map(part)));
        let ratios = time(decoders(&bundle, scratch, &[&short, &long], layout)?)?
            .into_iter()
            .map(|round| round[1] / round[0]);
        scores.add(format!("`decode`, ten times the {what}: time"), Target::AtMost(12.0), ratios);
    }
    Ok(())
}
