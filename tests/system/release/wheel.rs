//! The wheel that `scripts/release` makes.

use super::checkout::{FOLDER, VERSION, in_checkout};
use super::user::{User, assert_decoded};
use symidx_test_support::{Sandbox, corpus};

const SCRIPT: &str = r#"
import symidx
symidx.build_kernel("tree", "kernel.symidx")
print(symidx.decode(open("oops").read(), "kernel.symidx", source="linux", code=True))
"#;

#[test]
#[ignore = "longer suite"]
fn the_wheel_installs_decodes_and_has_its_notices() {
    let (sandbox, tools) = (Sandbox::default(), corpus::package("maturin-1.17.0-mypy-2.5.0"));
    let made = in_checkout(
        &sandbox,
        &format!(
            r#"mkdir "$HERE/maturin"; ln -s '{tools}/bin/maturin' "$HERE/maturin"
               PATH=$HERE/maturin:$PATH DPKG_DEB_COMPRESSOR_TYPE=none scripts/release "$HERE/dist"
               git status --porcelain"#
        ),
    );
    let wheel = format!("/dist/symidx-{VERSION}-cp39-abi3-manylinux");
    assert!(made.lines().count() == 3 && made.contains(&wheel), "{made}");

    sandbox.write("job.py", SCRIPT).sh(&format!(
        "/usr/bin/python3 -m venv --without-pip venv
         '{tools}/bin/pip' --python venv/bin/python install --quiet --disable-pip-version-check --no-index dist/*.whl"
    ));
    let user = User::new(&sandbox, "venv");
    user.has_a_crashed_kernel();
    assert_decoded(&user.sh("python job.py"));

    let installed = "venv/lib/python3*/site-packages";
    let notices = sandbox
        .sh(&format!("cat {installed}/symidx-*/licenses/{{LICENSE-MIT,LICENSE-APACHE,third-party/*}}"));
    for notice in ["== pyo3 ", "== gimli ", "-- capstone/LICENSE_LLVM.TXT", "Rust Standard Library"] {
        assert!(notices.contains(notice), "{notice}");
    }
    let paths = sandbox.run(&format!("grep -rlF '{FOLDER}' {installed}"));
    assert_eq!(paths.status.code(), Some(1), "{}", String::from_utf8_lossy(&paths.stdout));
}
