//! A copy of the working tree, and a cargo home and target folder that all the suite's builds share.

use std::sync::{Mutex, Once, PoisonError};
use symidx_test_support::Sandbox;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Holds the copy, the home and the target. Compiled dependencies stay for the next run.
pub const FOLDER: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/release-tests");

/// Unoptimized, since the workspace is compiled several times over.
const ENVIRONMENT: &str = r#"
    users_home=${CARGO_HOME:-$HOME/.cargo}
    export CARGO_HOME=$FOLDER/home CARGO_TARGET_DIR=$FOLDER/target PROFILE=dev CARGO_INCREMENTAL=0
    export CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_PROFILE_DEV_DEBUG=false CARGO_PROFILE_DEV_DEBUG_ASSERTIONS=false
    export CARGO_TERM_QUIET=true
    unset SOURCE_DATE_EPOCH DEBFULLNAME DEBEMAIL"#;

/// The flags of `scripts/release`, with which other cargo commands reuse its dependencies.
pub const AS_RELEASE: &str = "source packaging/release/environment.sh";

const PREPARE: &str = r#"
    rm -rf "$FOLDER/source" "$CARGO_HOME"
    mkdir -p "$FOLDER/source" "$CARGO_HOME"/registry/{index,cache}
    # It borrows the user's downloads, and keeps this suite's clones and crates out of the user's home.
    shopt -s nullglob
    for path in "$users_home"/{registry/{index,cache}/*,config*}; do ln -s "$path" "$CARGO_HOME/${path#"$users_home"/}"; done

    cd "$REPO"
    git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$FOLDER/source"
    cd "$FOLDER/source"
    export GIT_CONFIG_GLOBAL=/dev/null
    git init -q
    git add -A
    GIT_COMMITTER_DATE='@1767225600 +0000' git -c user.name=test -c user.email=test@symidx.invalid commit -qm copy

    # Cargo takes a packaged crate for unchanged as long as its version is.
    source packaging/release/environment.sh
    cargo clean --locked --package=symidx{,-{base,builder,crash,demangle,export,format,kernel,model,perf-data,reader,store,symbolizer,trace}}
"#;

/// Runs a script in the copy, with the sandbox at `$HERE`, and returns its standard output.
#[track_caller]
pub fn in_checkout(sandbox: &Sandbox, script: &str) -> String {
    static PREPARED: Once = Once::new();
    // Every build writes its command to the same path.
    static TARGET: Mutex<()> = Mutex::new(());
    let environment = format!("HERE=$PWD FOLDER='{FOLDER}'; {ENVIRONMENT}");
    PREPARED.call_once(|| drop(sandbox.sh(&format!("{environment}; {PREPARE}"))));
    let _turn = TARGET.lock().unwrap_or_else(PoisonError::into_inner);
    sandbox.sh(&format!("{environment}; cd \"$FOLDER/source\"; {script}"))
}
