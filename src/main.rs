//! The `symidx` command.

use clap::Parser;
use std::io;
use std::process::ExitCode;
use symidx_symbolizer::Store;

mod build_flags;
mod commands;
mod cross_check;
mod drop_in;
mod held_warnings;
mod messages;
mod output;
mod requests;
mod source_flags;
mod style;
mod target;

/// Builds compact symbol indexes, and finds functions, lines and inlined calls in them.
#[derive(Parser)]
#[command(name = "symidx", version, max_term_width = 100)]
struct Arguments {
    #[command(subcommand)]
    command: commands::Command,
    /// Print no warnings or progress, only errors
    #[arg(long, global = true)]
    quiet: bool,
}

fn run() -> anyhow::Result<()> {
    let invocation = drop_in::Invocation::from_env()?;
    match Arguments::try_parse_from(invocation.arguments) {
        Ok(arguments) => {
            if arguments.quiet {
                messages::be_quiet();
            }
            Store::cache_size_from_env().map_err(|why| anyhow::anyhow!("SYMIDX_CACHE_SIZE: {why}"))?;
            arguments.command.run()
        }
        // The tools that symidx stands in for exit with 1 on a bad flag, where clap exits with 2.
        Err(error) if invocation.is_drop_in && error.use_stderr() => {
            error.print()?;
            Err(messages::Reported.into())
        }
        Err(error) => error.exit(),
    }
}

fn main() -> ExitCode {
    symidx_symbolizer::serve_as_child();
    let Err(error) = run() else { return ExitCode::SUCCESS };
    // Whoever reads the output, such as `head`, has had enough.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    if !error.is::<messages::Reported>() {
        messages::error(format_args!("{error:#}"));
    }
    ExitCode::FAILURE
}
