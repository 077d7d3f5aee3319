//! Link flags of the shared library.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // `rustc-cdylib-link-arg` would reach the libraries that depend on this crate too.
    println!("cargo::rustc-link-arg=-Wl,-soname,libsymidx_crash.so");
    // A constructor in the code would be in the static library and the crate too.
    println!("cargo::rustc-link-arg=-Wl,-init,symidx_crash_install");
    // A handler must outlive `dlclose`, and must not call the loader to bind a function.
    println!("cargo::rustc-link-arg=-Wl,-z,nodelete,-z,now");
}
