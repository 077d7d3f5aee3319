//! Link flags of the shared library.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Structs carry their size, so the ABI grows without a new number.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libsymidx.so.1");
    // Indexing threads outlive a symbolizer, so `dlclose` must not unmap their code.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
