# shellcheck shell=bash
install_packages clang-22 lld-22 llvm-22 mold g++ dwz gdb make libbpf-dev libjansson-dev libexpat1 shellcheck \
  gcc-{aarch64,s390x,i686}-linux-gnu libc6-dev-{arm64,s390x,i386}-cross qemu-user \
  qemu-system-x86 busybox-static cpio kmod xz-utils
unpack_packages libc6 libc6-dbg
unpack_packages python3.11-dbg python3.11-minimal libpython3.11-minimal libpython3.11-dev
unpack_packages linux-image-cloud-amd64 linux-image-cloud-amd64-dbg
unpack_packages linux-image-6.12-cloud-amd64 linux-image-6.12-cloud-amd64-dbg
