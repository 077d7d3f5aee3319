use super::info::holds;
use crate::build_flags::BuildFlags;
use crate::messages;
use crate::style::Style;
use crate::target::DebugSearch;
use anyhow::{Result, bail};
use serde::Serialize;
use std::fmt;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use symidx_base::text::parse_size;
use symidx_symbolizer::{BuildId, Config, GcPolicy, Indexed, Store, Symbolizer, printable};

#[derive(clap::Subcommand)]
pub enum StoreCommand {
    /// Add ELF files, packages, kernel trees or ready indexes to the store
    #[command(after_long_help = include_str!("help/store-add.txt"))]
    Add {
        /// Files, .deb, .ddeb or .rpm packages, or folders to search
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Index what can be read of a damaged file, with a warning, instead of failing
        #[arg(long)]
        keep_going: bool,
        /// Add unwind rows, so that `stack` and `profile` can walk stacks without the files
        #[arg(long)]
        unwind: bool,
        /// For a package: write no file for each of a bundle's modules. A server's clients then cannot ask for a module by its build ID alone
        #[arg(long)]
        packaged: bool,
        #[command(flatten)]
        flags: BuildFlags,
    },
    /// Get indexes from SYMIDX_URLS or DEBUGINFOD_URLS
    #[command(after_long_help = include_str!("help/store-fetch.txt"))]
    Fetch {
        /// Build IDs, or the ELF files that have them
        #[arg(required = true, value_name = "BUILD_ID")]
        wanted: Vec<String>,
        /// Ask again even if a server recently answered "not found"
        #[arg(long)]
        retry: bool,
    },
    /// List the indexes in every store folder
    #[command(after_long_help = include_str!("help/store-list.txt"))]
    List {
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Remove damaged indexes and leftovers from the first store folder, and optionally old ones
    #[command(after_long_help = include_str!("help/store-gc.txt"))]
    Gc {
        /// Remove indexes unused for this many days
        #[arg(long, value_name = "DAYS")]
        max_age: Option<u32>,
        /// Remove indexes until the rest fit, first those that lookups made; K, M or G may follow
        #[arg(long, value_name = "BYTES", value_parser = parse_size)]
        max_size: Option<u64>,
        /// Only say what would be removed
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Serialize)]
struct Listed {
    build_id: String,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    release: Option<String>,
    size: usize,
    objects: usize,
    holds: Vec<&'static str>,
    path: String,
}

impl Listed {
    fn new(indexed: &Indexed, path: &Path) -> Self {
        let releases = [indexed.object().kernel_release(), indexed.object().module_release()];
        Self {
            release: releases.into_iter().find_map(|release| Some(release.ok()??.to_string())),
            build_id: indexed.build_id().map(|id| id.to_string()).unwrap_or_default(),
            name: indexed.name(),
            size: indexed.file().bytes().len(),
            objects: indexed.file().index().objects().len(),
            holds: holds(indexed),
            path: path.display().to_string(),
        }
    }
}

impl fmt::Display for Listed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {:>10} {} ({})",
            self.build_id,
            self.size,
            printable(&self.name),
            self.holds.join(", ")
        )?;
        self.release.iter().try_for_each(|release| write!(f, " of {}", printable(release)))
    }
}

/// Prints each result, and fails at the end if any did.
#[derive(Default)]
struct Results {
    count: usize,
    errors: Vec<String>,
}

impl Results {
    fn record(&mut self, path: &Path, result: Result<Indexed, impl fmt::Display>) {
        messages::clear_progress();
        self.count += 1;
        match result {
            // The work matters more than its listing, so a closed pipe does not stop it.
            Ok(indexed) => drop(writeln!(io::stdout(), "{}", Listed::new(&indexed, path))),
            Err(error) => self.errors.push(error.to_string()),
        }
    }

    fn finish(mut self) -> Result<()> {
        let last = self.errors.pop();
        self.errors.iter().for_each(messages::error);
        match last {
            Some(error) => bail!(error),
            None if self.count == 0 => bail!("found no ELF file or index to add"),
            None => Ok(()),
        }
    }
}

impl StoreCommand {
    pub fn run(self) -> Result<()> {
        let mut results = Results::default();
        match self {
            Self::Add { paths, keep_going, unwind, packaged, flags } => {
                let mut options = flags.options()?;
                options.keep_going = keep_going;
                options.unwind = unwind;
                let mut indexer = flags.search.indexer();
                if packaged {
                    indexer.store = indexer.store.for_package();
                }
                indexer.add(&paths, &options, |path, result| results.record(path, result));
                results.finish()
            }
            Self::Fetch { wanted, retry } => {
                let search = DebugSearch::default();
                let mut indexer = search.indexer();
                if retry {
                    indexer.servers.miss_lifetime = Duration::ZERO;
                }
                let symbolizer = Symbolizer::new(Config::for_scripts(indexer.clone()));
                for name in &wanted {
                    let result = match name.strip_prefix("build-id:").unwrap_or(name).parse::<BuildId>() {
                        Ok(id) => indexer.by_build_id(&id).map_err(|miss| format!("{}: {miss}", miss.reason)),
                        Err(_) => symbolizer
                            .open_index(name.as_ref(), &search.open_options(None))
                            .map_err(|error| error.to_string()),
                    };
                    // It was asked for, so it does not go by itself. A store that cannot be written has had its warning.
                    result.iter().for_each(|indexed| drop(indexer.store.pin(indexed)));
                    results.record(Path::new(name), result);
                }
                results.finish()
            }
            Self::List { json } => Store::from_env().entries().try_for_each(|entry| {
                match entry.open() {
                    Ok(indexed) => Style { json, no_demangle: true }
                        .print(&mut io::stdout(), &Listed::new(&indexed, &entry.path))?,
                    Err(error) => messages::warning(format_args!("{}: {error}; `symidx store add` on its file replaces it, and `symidx store gc` removes it", entry.path.display())),
                }
                Ok(())
            }),
            Self::Gc { max_age, max_size, dry_run } => {
                let mut policy = GcPolicy::default();
                policy.max_age = max_age.map(|days| Duration::from_secs(u64::from(days) * 86_400));
                policy.max_size = max_size;
                policy.dry_run = dry_run;
                let collected = Store::from_env().gc(policy)?;
                for entry in &collected.removed {
                    writeln!(
                        io::stdout(),
                        "{} {}",
                        if dry_run { "would remove" } else { "removed" },
                        entry.build_id
                    )?;
                }
                Ok(writeln!(io::stdout(), "{} bytes kept", collected.kept_size)?)
            }
        }
    }
}
