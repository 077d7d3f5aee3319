//! Boots a real kernel under QEMU.

use crate::{Sandbox, corpus};

/// Runs a busybox script as root in a guest with KASLR. What it leaves in its
/// working folder, and `console.txt`, appear in the sandbox's `out`.
///
/// The sandbox's `guest` folder becomes the guest's root. `environment` sets
/// the variables that `boot-kernel` describes, as in `MODULES='xfs loop'`.
pub fn boot(sandbox: &Sandbox, kernel: &str, environment: &str, script: &str) {
    sandbox.write("guest.sh", script).sh(&format!(
        "mkdir -p guest
         {environment} \"$REPO/tests/support/boot-kernel\" '{}' guest.sh out guest || {{ tail -n 40 out/console.txt; exit 1; }}",
        corpus::package(kernel)
    ));
}

/// Copies a program of this machine, with its libraries, into the guest's `/bin`.
pub fn install(sandbox: &Sandbox, program: &str) {
    sandbox.sh(&format!(
        r#"path=$(command -v '{program}')
           mkdir -p guest/bin
           strip -g -o "guest/bin/${{path##*/}}" "$path"
           ldd "$path" | grep -o '/[^ ]*' | xargs cp -L --parents -t guest"#
    ));
}
