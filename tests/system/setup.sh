# shellcheck shell=bash
install_packages llvm-22 clang-22 lld-22 mold g++ golang-go binutils-multiarch dwz elfutils debuginfod nginx-light zstd xz-utils \
  gcc-{i686,aarch64,riscv64,s390x,powerpc64le}-linux-gnu gcc-arm-linux-gnueabihf \
  libc6-dev-{i386,arm64,riscv64,s390x,armhf}-cross \
  qemu-system-x86 busybox-static cpio kmod dpkg-dev debhelper rpm make util-linux bsdutils curl openssl
unpack_corpus
unpack_packages linux-image-cloud-amd64 linux-image-cloud-amd64-dbg
