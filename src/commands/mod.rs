//! One file for each subcommand: its arguments and its printing. `help/` has the rules that end its `--help`.

mod build;
mod build_kernel;
mod completions;
mod decode;
mod embed;
mod export;
mod find;
mod info;
mod lookup;
mod man_pages;
mod pprof;
mod profile;
mod snapshot;
mod stack;
mod store;
mod verify;

use crate::drop_in::{addr2line, llvm};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Index an ELF file, a System.map or saved kallsyms
    #[command(after_long_help = include_str!("help/build.txt"))]
    Build(build::Build),
    /// Index vmlinux and all its modules as one bundle
    #[command(after_long_help = include_str!("help/build-kernel.txt"))]
    BuildKernel(build_kernel::BuildKernel),
    /// Put a program's index into the program itself
    #[command(after_long_help = include_str!("help/embed.txt"))]
    Embed(embed::Embed),
    /// Give the function, line and inlined calls at addresses
    #[command(after_long_help = include_str!("help/lookup.txt"))]
    Lookup(lookup::Lookup),
    /// Give the addresses of a name, a glob or a source line
    #[command(after_long_help = include_str!("help/find.txt"))]
    Find(find::Find),
    /// Describe an index: its objects, and where its bytes go
    #[command(after_long_help = include_str!("help/info.txt"))]
    Info(info::Info),
    /// Check an index, alone or against its ELF file
    #[command(after_long_help = include_str!("help/verify.txt"))]
    Verify(verify::Verify),
    /// Record where the running kernel and its modules are loaded
    #[command(after_long_help = include_str!("help/snapshot.txt"))]
    Snapshot(snapshot::Snapshot),
    /// Add functions and source lines to a kernel log, a trace or a program's crash, from standard input
    #[command(after_long_help = include_str!("help/decode.txt"))]
    Decode(decode::Decode),
    /// Print the stacks of a program's threads, from its core or while it runs
    #[command(after_long_help = include_str!("help/stack.txt"))]
    Stack(stack::Stack),
    /// Fill in the functions and lines of a pprof profile
    #[command(after_long_help = include_str!("help/pprof.txt"))]
    Pprof(pprof::Pprof),
    /// Turn a recording of perf or bpftrace into a flame graph, a table, folded stacks or a pprof profile
    #[command(after_long_help = include_str!("help/profile.txt"))]
    Profile(profile::Profile),
    /// Write an index's contents for other tools
    #[command(after_long_help = include_str!("help/export.txt"))]
    Export(export::Export),
    /// Manage the indexes kept by build ID
    #[command(subcommand)]
    Store(store::StoreCommand),
    /// Stand in for GNU addr2line, also through a link of that name
    #[command(after_long_help = include_str!("help/addr2line.txt"))]
    Addr2line(addr2line::Addr2line),
    /// Stand in for llvm-symbolizer, also through a link of that name
    #[command(after_long_help = include_str!("help/llvm-symbolizer.txt"))]
    LlvmSymbolizer(llvm::Flags),
    /// Stand in for llvm-addr2line, also through a link of that name
    #[command(after_long_help = include_str!("help/llvm-symbolizer.txt"))]
    LlvmAddr2line(llvm::Flags),
    /// Print a shell's completion script
    Completions(completions::Completions),
    /// Write the man pages into a folder
    ManPages(man_pages::ManPages),
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Build(command) => command.run(),
            Self::BuildKernel(command) => command.run(),
            Self::Embed(command) => command.run(),
            Self::Lookup(command) => command.run(),
            Self::Find(command) => command.run(),
            Self::Info(command) => command.run(),
            Self::Verify(command) => command.run(),
            Self::Snapshot(command) => command.run(),
            Self::Decode(command) => command.run(),
            Self::Stack(command) => command.run(),
            Self::Pprof(command) => command.run(),
            Self::Profile(command) => command.run(),
            Self::Export(command) => command.run(),
            Self::Store(command) => command.run(),
            Self::Addr2line(command) => command.run(),
            Self::LlvmSymbolizer(flags) => llvm::run(flags, llvm::Tool::Symbolizer),
            Self::LlvmAddr2line(flags) => llvm::run(flags, llvm::Tool::Addr2line),
            Self::Completions(command) => command.run(),
            Self::ManPages(command) => command.run(),
        }
    }
}
