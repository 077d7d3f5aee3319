use crate::output::{Format, Output, Readers};
use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_mangen::Man;
use std::fs;
use std::path::{Path, PathBuf};

/// The end of symidx(1): what holds for every subcommand.
const GENERAL_SECTIONS: &str = include_str!("man_pages.roff");

#[derive(clap::Args)]
pub struct ManPages {
    /// Made if it is missing, such as ~/.local/share/man/man1
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl ManPages {
    pub fn run(self) -> Result<()> {
        fs::create_dir_all(&self.folder).with_context(|| self.folder.display().to_string())?;
        let mut command = crate::Arguments::command().disable_help_subcommand(true);
        // This gives each subcommand its full name.
        command.build();
        write_pages(&command, GENERAL_SECTIONS, &self.folder)
    }
}

fn write_pages(command: &Command, ending: &str, folder: &Path) -> Result<()> {
    let name = command.get_display_name().unwrap_or(command.get_name());
    let page = Man::new(command.clone().after_long_help(None))
        .title(name.to_uppercase())
        // An empty date would be left out, and the next fields would take its place.
        .date("\"\"")
        .source(concat!("symidx ", env!("CARGO_PKG_VERSION")))
        .manual("symidx manual");
    let mut text = Vec::new();
    page.render(&mut text)?;
    text.extend(
        command.get_after_long_help().map(|rules| as_roff(&rules.to_string())).unwrap_or_default().as_bytes(),
    );
    text.extend(ending.as_bytes());
    let path = folder.join(page.get_filename());
    Output::new(path, Format::Text, None::<&Path>)?.write(&text, Readers::Usual)?;
    command
        .get_subcommands()
        .try_for_each(|command| write_pages(command, ".SH SEE ALSO\n.BR symidx (1)\n", folder))
}

/// A file of `help/` has headings, and indented paragraphs and lists.
fn as_roff(rules: &str) -> String {
    let escaped = |text: &str| text.trim().replace('\\', r"\e").replace('-', r"\-");
    let convert = |line: &str| match line.strip_prefix("  - ") {
        Some(item) => format!(".IP \\(bu 2\n\\&{}\n", escaped(item)),
        None if line.is_empty() => ".PP\n".into(),
        None if line.starts_with(' ') => format!("\\&{}\n", escaped(line)),
        None => format!(".SH {}\n", escaped(line.trim_end_matches(':')).to_uppercase()),
    };
    rules.lines().map(convert).collect()
}
