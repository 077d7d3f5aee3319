//! The source lines of a snapshot's symbols: its optional part `lines`.
//!
//! They hold no address, so a release that passes them on unread cannot leak the slide through them.

use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::sync::Arc;
use symidx_model::{ListedModule, SourceLine};

/// Version 1's binary form allows nothing after its end. So it has the lines as JSON, after this mark, in the
/// name of a list without symbols, which every reader passes over.
const MARK: &str = "symidx-lines:";

/// The lines of one symbol.
#[derive(Serialize, Deserialize)]
pub struct Table {
    module: String,
    /// The symbol's position in the module's list.
    symbol: usize,
    name: Box<str>,
    files: Vec<String>,
    /// Offset, position among the files, line and column.
    rows: Vec<(u32, usize, u32, u32)>,
}

pub fn tables_of(names: &[ListedModule]) -> Vec<Table> {
    let mut tables = Vec::new();
    for listed in names {
        for (position, symbol) in listed.symbols.iter().enumerate().filter(|(_, it)| !it.lines().is_empty()) {
            let mut files = Vec::new();
            let mut numbers = HashMap::new();
            let rows = symbol.lines().iter().map(|row| {
                let file = numbers.entry(Arc::as_ptr(&row.file)).or_insert_with(|| {
                    files.push(row.file.to_string());
                    files.len() - 1
                });
                (row.offset, *file, row.line, row.column)
            });
            let rows = rows.collect();
            let module = listed.name.clone();
            let name = symbol.name.clone();
            tables.push(Table { module, symbol: position, name, files, rows });
        }
    }
    tables
}

/// The name of the list that carries `tables` in the binary form.
pub fn carrier_name(tables: &[Table]) -> serde_json::Result<String> {
    Ok(format!("{MARK}{}", serde_json::to_string(tables)?))
}

/// Gives the symbols, which are as the snapshot lists them, their lines: from `tables`, and from any
/// list that carries some. Such lists are removed.
pub fn attach(mut tables: Vec<Table>, names: &mut Vec<ListedModule>) -> Result<(), String> {
    for carrier in names.extract_if(.., |it| it.symbols.is_empty() && it.name.starts_with(MARK)) {
        let carried = serde_json::from_str::<Vec<_>>(&carrier.name[MARK.len()..]);
        tables.extend(carried.map_err(|error| format!("{error}, in its lines"))?);
    }
    let mut lists: HashMap<_, _> = names.iter_mut().rev().map(|it| (&*it.name, &mut it.symbols)).collect();
    for Table { module, symbol, name, files, rows } in tables {
        // A tool that knows no lines may have changed the list.
        let symbol = lists.get_mut(&*module).and_then(|symbols| symbols.get_mut(symbol));
        let Some(symbol) = symbol.filter(|symbol| symbol.name == name) else { continue };
        let files: Vec<Arc<str>> = files.into_iter().map(Arc::from).collect();
        let rows = rows.into_iter().map(|(offset, file, line, column)| {
            Some(SourceLine { offset, file: files.get(file)?.clone(), line, column })
        });
        symbol.set_lines(rows.collect::<Option<_>>().ok_or("a line is in a file that is not listed")?);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::{ListedModule, attach, carrier_name, tables_of};
    use symidx_model::NamedRange;

    fn read(name: &str, file: usize) -> Result<Vec<ListedModule>, String> {
        let symbols = vec![NamedRange::new("f", 0, 16, b't'), NamedRange::new("f", 16, 16, b't')];
        let mut names = vec![ListedModule { name: "bpf".into(), symbols }];
        let json = format!(
            r#"[{{"module":"bpf","symbol":1,"name":"{name}","files":["a.c"],"rows":[[8,0,2,0],[0,{file},1,5]]}}]"#
        );
        attach(serde_json::from_str(&json).unwrap(), &mut names).map(|()| names)
    }

    #[test]
    fn lines_go_to_the_very_symbol_or_to_none() {
        let names = read("f", 0).unwrap();
        let lines = |at: usize| [7, 8].map(|offset| names[0].symbols[at].line_at(offset).map(|it| it.line));
        assert_eq!([lines(0), lines(1)], [[None, None], [Some(1), Some(2)]]);
        assert!(read("f", 1).unwrap_err().contains("not listed"));

        let mut bare = read("other", 0).unwrap();
        assert!(tables_of(&bare).is_empty());
        bare.push(ListedModule { name: carrier_name(&tables_of(&names)).unwrap(), symbols: Vec::new() });
        attach(Vec::new(), &mut bare).unwrap();
        assert_eq!(bare, names);
    }
}
