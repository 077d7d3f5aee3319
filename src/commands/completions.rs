use anyhow::Result;
use clap::CommandFactory;
use std::io::{self, Write};

#[derive(clap::Args)]
pub struct Completions {
    /// The shell to complete in
    shell: Shell,
}

/// Not `clap_complete`'s own list, which may change with its version.
#[derive(Clone, clap::ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        let shell = match self.shell {
            Shell::Bash => clap_complete::Shell::Bash,
            Shell::Zsh => clap_complete::Shell::Zsh,
            Shell::Fish => clap_complete::Shell::Fish,
        };
        // The generator panics if a write fails.
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut crate::Arguments::command(), "symidx", &mut script);
        Ok(io::stdout().write_all(&script)?)
    }
}
