//! `symidx lookup`, with the library: `lookup TARGET [--json] [--layout=FILE]... QUERY...`

use std::error::Error;
use symidx_symbolizer::report::{Report, to_json};
use symidx_symbolizer::{Config, Indexer, OpenOptions, Spelling, Symbolizer, Target, printable};

fn main() -> Result<(), Box<dyn Error>> {
    let (flags, words): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word.starts_with("--"));
    let (target, queries) =
        words.split_first().ok_or("give an index, an ELF file, build-id:HEX, pid:N or kernel")?;

    let mut options = OpenOptions::default();
    for source in flags.iter().filter_map(|flag| flag.strip_prefix("--layout=")) {
        options.layout.get_or_insert_default().read_source(source.as_ref())?;
    }
    let space =
        Symbolizer::new(Config::for_scripts(Indexer::from_env())).open(&Target::parse(target)?, &options)?;

    for query in queries {
        let found = space.lookup(query.as_str())?;
        if let Some(miss) = &found.miss {
            eprintln!("warning: {}", printable(&miss.detail));
        }
        let report = Report::new(query, &found, Spelling::Demangled)?;
        let is_json = flags.iter().any(|flag| flag == "--json");
        println!("{}", if is_json { to_json(&report)? } else { report.to_string() });
    }
    Ok(())
}
