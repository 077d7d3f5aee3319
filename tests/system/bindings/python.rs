//! The Python wheel, as it is installed. Its own tests, in `bindings/python/tests`, compare it with the command.

use super::{interrupted, manual};
use symidx_test_support::{Sandbox, corpus};

/// The wheel selects other features of a few small crates, so these large ones are compiled again. They stay unoptimized
/// to save time, and the other dependencies are those of the tests.
const RECOMPILED: &str = "{symidx-{builder,symbolizer,trace,python},pyo3,rustls,reqwest}";

#[test]
fn the_wheel_installs_and_answers_as_the_command_does() {
    let (sandbox, tools) = (Sandbox::default(), corpus::package("maturin-1.17.0-mypy-2.5.0"));
    let wheel = sandbox.sh(&format!(
        r#"binaries=$(dirname "$(command -v symidx)"); out=$PWD/wheels; cd "$REPO/bindings/python"
           '{tools}/bin/maturin' build --quiet --profile dev --strip --target-dir "${{binaries%/*}}" --out "$out" \
             --interpreter /usr/bin/python3 --config=profile.dev.package.{RECOMPILED}.opt-level=0
           ls "$out""#
    ));
    assert!(wheel.starts_with(concat!("symidx-", env!("CARGO_PKG_VERSION"), "-cp39-abi3-")), "{wheel}");

    let installed = sandbox.sh(&format!(
        r#"/usr/bin/python3 -m venv --without-pip venv
           '{tools}/bin/pip' --python venv/bin/python install --quiet --disable-pip-version-check --no-index wheels/*
           cd venv/lib/python3*/site-packages
           for licence in LICENSE-{{MIT,APACHE}}; do cmp symidx-*/licenses/$licence "$REPO/$licence"; done
           ls -I __pycache__ symidx"#
    ));
    assert_eq!(installed, "__init__.py\n_errors.py\n_native.abi3.so\n_native.pyi\npy.typed\n");
    let libraries = sandbox.sh("readelf -d venv/lib/python3*/site-packages/symidx/_native.abi3.so");
    assert!(libraries.contains("[libc.so") && !libraries.contains("libpython"), "{libraries}");

    sandbox.sh(&format!(
        "PYTHONPATH=$(echo venv/lib/python3*/site-packages) '{tools}/bin/python' -m mypy.stubtest symidx"
    ));

    manual::run_python_examples(&sandbox.path("venv/bin/python"));

    interrupted::assert_all_agree(&sandbox.path("venv/bin/python"));

    let bundle = corpus::bundle(corpus::KERNEL_6_12);
    let report = sandbox.run(&format!(
        r#"cp -r "$REPO/bindings/python/tests" tests
           SYMIDX_TEST_BUNDLE='{bundle}' venv/bin/python -X dev -m unittest discover --verbose tests"#
    ));
    let text = String::from_utf8_lossy(&report.stderr);
    assert!(report.status.success() && text.ends_with("\nOK\n") && !text.contains("Ran 0 tests"), "{text}");
    println!("{text}");
}
