# shellcheck shell=bash
install_packages golang-go pkg-config g++ llvm-22 util-linux mount shellcheck qemu-system-x86 busybox-static cpio kmod xz-utils
unpack_packages linux-image-cloud-amd64 linux-image-cloud-amd64-dbg
# `cargo test` does not build the C libraries.
cargo build --locked
