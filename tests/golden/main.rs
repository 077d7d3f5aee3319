//! What a release wrote must open, and give the same answers, in every later one.
//!
//! The files under `v1/` are never regenerated or edited. If a test here fails, the code is wrong.

use symidx_test_support::{Sandbox, Value};

/// Of `find . -type f | sort | xargs sha256sum` in `v1/`.
const V1_DIGEST: &str = "fe6841e0a3721d617342db76bd3a986cad6c470b1b5e6444d72e23817d500850";

/// A sandbox with a copy of `v1/`, whose `store` is the sandbox's store.
fn version_1() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.sh(r#"cp -r "$REPO"/tests/golden/v1/* ."#);
    sandbox
}

/// Whether `actual` has all that `expected` has. Later releases may add fields.
fn holds(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            expected.iter().all(|(name, field)| actual.get(name).is_some_and(|found| holds(found, field)))
        }
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, b)| holds(a, b))
        }
        _ => actual == expected,
    }
}

/// Runs each `$ COMMAND` of a transcript, and compares its output with the lines that follow.
fn replay(name: &str) {
    let sandbox = version_1();
    let transcript = String::from_utf8(sandbox.read(&format!("{name}.answers"))).unwrap();
    for step in transcript.strip_prefix("$ ").unwrap().split("\n$ ") {
        let (command, expected) = step.split_once('\n').unwrap_or((step, ""));
        let output = sandbox.sh(command);
        assert_eq!(output.lines().count(), expected.lines().count(), "{command}");
        for (actual, expected) in output.lines().zip(expected.lines()) {
            let is_same = match (serde_json::from_str(actual), serde_json::from_str(expected)) {
                (Ok(actual), Ok(expected)) => holds(&actual, &expected),
                _ => actual == expected,
            };
            assert!(is_same, "{command}\n  actual: {actual}\nexpected: {expected}");
        }
    }
}

#[test]
fn a_version_1_program_index() {
    replay("program");
}

#[test]
fn a_version_1_bundle() {
    replay("bundle");
}

#[test]
fn version_1_snapshots() {
    replay("snapshots");
}

#[test]
fn the_version_1_files_are_as_released() {
    let digest = version_1().sh("find . -type f | sort | xargs sha256sum | sha256sum");
    assert_eq!(digest, format!("{V1_DIGEST}  -\n"));
}
