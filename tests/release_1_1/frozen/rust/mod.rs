//! Programs that use what release 1.1 added. `rust-api.txt` lists all of it.

use std::fs::{self, File};
use std::io::Cursor;
use symidx_demangle::{Demangler, Form};
use symidx_export::{Outcome, Tree, TreeKind};
use symidx_symbolizer::kernel::{Layout, ModuleSearch};
use symidx_symbolizer::report::{Report, to_json};
use symidx_symbolizer::{Config, Indexed, Indexer, ModuleFiles, OpenOptions, Spelling, Store, Symbolizer};
use symidx_trace::{decode, profile};
use tempfile::TempDir;

type Checked = Result<(), Box<dyn std::error::Error>>;

fn inputs() -> (TempDir, Indexer) {
    let folder = tempfile::tempdir().unwrap();
    let prepare = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/release_1_1/frozen/inputs/prepare");
    assert!(std::process::Command::new(prepare).current_dir(&folder).status().unwrap().success());
    let indexer = Indexer::new(Store::new([folder.path().join("new")]));
    (folder, indexer)
}

#[test]
fn a_space_answers_queries() -> Checked {
    let (_folder, indexer) = inputs();
    let space = Symbolizer::new(Config::new(indexer)).open(&"build-id:66666666".parse()?, &OpenOptions::default())?;
    let found = space.lookup("dense+16")?;
    assert!(to_json(&Report::new("dense+16", &found, Spelling::Demangled)?)?.contains(r#""symbol":"dense","offset":16"#));
    assert_eq!((space.find("dens?").count(), space.modules().len()), (1, 1));
    Ok(())
}

#[test]
fn a_package_becomes_a_slim_bundle_and_that_a_debug_file() -> Checked {
    let (folder, _) = inputs();
    let mut options = symidx_builder::Options::default();
    (options.slim, options.release, options.threads) = (true, None, Some(1));
    let built = symidx_builder::build_kernel_from(&[folder.path().join("kernel.deb")], &options)?;
    let bundle = Indexed::from_bytes(&built.bytes)?;
    assert!(bundle.object().is_slim() && built.typed_warnings.is_empty());

    let tree = Tree::new(&folder.path().join("exported"), TreeKind::BuildId);
    assert!(matches!(tree.add(bundle.object())?, Outcome::Written));
    let path = tree.path_of(bundle.object()).unwrap();
    assert!(symidx_export::is_exported(&path) && fs::read(path)? == symidx_export::debug_file(bundle.object())?);
    Ok(())
}

#[test]
fn a_log_finds_its_kernel_and_its_module() -> Checked {
    let (folder, mut indexer) = inputs();
    indexer.module_files = ModuleFiles::under(&[folder.path().join("tree")])?;
    let module = ModuleSearch::new(&indexer, "ven-dor", Some("6.12.0-golden"), None).stored().unwrap();
    assert_eq!(module.object().module_release()?.unwrap().to_string(), "6.12.0-golden");

    let mut decoder = decode::Decoder::for_kernel(None, Layout::default(), indexer, decode::Options::default());
    let mut decoded = Vec::new();
    decoder.run(decode::Input::stored(Cursor::new(fs::read(folder.path().join("oops"))?))?, &mut decoded)?;
    assert!(String::from_utf8(decoded)?.contains("[ven_dor] (note at /src/shapes.h:"));
    Ok(())
}

#[test]
fn a_recording_becomes_stacks() -> Checked {
    let (folder, indexer) = inputs();
    let profile = profile::read(File::open(folder.path().join("stacks"))?, &profile::Options::new(indexer))?;
    let stacks: Vec<_> = profile.folded(profile::Style::default()).collect();
    assert_eq!((stacks, profile.samples()), (vec![("app;vfs_write;vfs_read".into(), 3)], 3));
    assert!(!profile.to_pprof()?.is_empty());
    Ok(())
}

#[test]
fn a_name_is_demangled() {
    let mut name = String::new();
    assert!(Demangler::default().demangle("_ZN2ns4workEv", Form::Full, &mut name).is_ok());
    assert_eq!(name, "ns::work()");
}
