//! The user's copy of a process's list of mappings.

use std::io::Read;
use std::path::Path;
use symidx_base::Cause;
use symidx_base::text::{decode_text, lines};
use symidx_symbolizer::Error;
use symidx_symbolizer::process::{Mappings, parse_mapping};

/// Reads a saved `/proc/PID/maps` or `smaps`.
pub fn read_maps(path: &Path) -> Result<Mappings, Error> {
    const MAX_SIZE: u64 = 256 << 20;
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_SIZE + 1).read_to_end(&mut bytes));
    if read.map_err(|error| Cause::Io(error).at(path))? as u64 > MAX_SIZE {
        return Err(Cause::TooLarge("a list of mappings has at most 256 MiB".into()).at(path).into());
    }
    let mut maps = Mappings::default();
    for line in lines(&decode_text(&bytes)) {
        // An editor or a mail program may have changed the blanks between the columns, but hardly those in a path.
        let mut rest = line.trim();
        let mut column = || {
            let (column, after) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
            rest = after.trim_start();
            column
        };
        let columns = [(); 5].map(|()| column()).join(" ");
        parse_mapping(format!("{columns} {rest}").as_bytes()).into_iter().for_each(|it| maps.insert(it));
    }
    if maps.from(0).next().is_none() {
        return Err(Cause::Refused("it has no line of a /proc/PID/maps").at(path).into());
    }
    Ok(maps)
}
