//! Builds what `cargo test` does not, such as the C libraries and the examples.

use crate::{Sandbox, json_lines};

/// Runs `cargo build ARGUMENTS`, with its results beside the `symidx` under test. Returns its standard output.
///
/// `test` names the calling test binary. Asking for it too selects the features that it was built with,
/// so cargo has the dependencies compiled already.
pub fn build(test: &str, arguments: &str) -> String {
    Sandbox::default().sh(&format!(
        r#"binaries=$(dirname "$(command -v symidx)"); profile=${{binaries##*/}}; cd "$REPO"
           cargo build --quiet --locked --target-dir "${{binaries%/*}}" --profile "${{profile/#debug/dev}}" \
             --workspace --test {test} {arguments}"#
    ))
}

/// The flags with which rustc finds the symidx crates that `test` was linked with.
///
/// Cargo names the files, since the target folder may hold other builds of each.
pub fn library_flags(test: &str) -> String {
    let mut flags = String::new();
    for message in json_lines(&build(test, "--message-format json")) {
        let name = message["target"]["name"].as_str().unwrap_or_default();
        let files = message["filenames"].as_array().into_iter().flatten().filter_map(|file| file.as_str());
        for file in files.filter(|file| name.starts_with("symidx_") && file.ends_with(".rlib")) {
            flags += &format!("--extern '{name}={file}' ");
        }
    }
    flags + r#"-L "dependency=$(dirname "$(command -v symidx)")/deps""#
}
