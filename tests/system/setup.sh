# shellcheck shell=bash
# Installs and downloads what the system tests need. Source it after scripts/lib.sh, which has the functions.
# It runs before every test run, so each line must be quick when its work is already done.

packages=(
  # Compilers and linkers, and the tools whose answers are compared with ours.
  gcc g++ libc6-dev make clang-22 libclang-rt-22-dev lld-22 llvm-22 mold gnat golang-go binutils binutils-multiarch dwz elfutils gdb zstd xz-utils
  gcc-{i686,aarch64,riscv64,s390x,powerpc64le}-linux-gnu gcc-arm-linux-gnueabihf
  libc6-dev-{i386,arm64,riscv64,s390x,armhf}-cross libc6-arm64-cross qemu-user python3
  # Booting kernels.
  qemu-system-x86 qemu-system-arm busybox-static cpio kmod makedumpfile
  # Servers.
  debuginfod nginx-light squid microsocks curl openssl
  # Bindings and namespaces.
  golang-github-ianlancetaylor-demangle-dev pkg-config util-linux mount bsdutils
  # Traces and drop-ins.
  gawk linux-perf bpftrace trace-cmd babeltrace2 libbabeltrace2-dev libgoogle-perftools4 golang-github-google-pprof-dev
  # Crashes.
  gdb-multiarch libgoogle-glog-dev libabsl-dev libsystemd-shared
  # Flame graphs.
  chromium nodejs procps
  # The BPF example.
  libbpf-dev libjansson-dev libexpat1
  # Packaging and the release.
  linux-headers-cloud-amd64 dpkg-dev debhelper patchelf cmake rpm git jq man-db groff-base bash-completion zsh fish
)
install_packages "${packages[@]}"

unpack_packages python3.11-dbg python3.11-minimal libpython3.11-minimal libpython3.11-dev
unpack_packages linux-image-cloud-amd64 linux-image-cloud-amd64-dbg
unpack_corpus
unpack_packages dkms
# Installing it would take over the system's cores.
unpack_packages systemd-coredump libsystemd-shared

# What a module for the later kernel is built with.
later_release=$(basename "$SYMIDX_CORPUS"/linux-image-6.12-cloud-amd64/boot/vmlinuz-* | cut -d- -f2-)
fetch_headers() {
  update_lists
  # shellcheck disable=SC2046 # A word for each package.
  extract_packages "linux-headers-$later_release" $(apt-cache depends "linux-headers-$later_release" |
    awk '/Depends: linux-(headers|kbuild)-/ { print $2 }') "$1"
}
cached "headers-$later_release" fetch_headers

conda_packages minio minio-server
# They build the Python wheel, and check its stubs.
pip_packages maturin-1.17.0-mypy-2.5.0 maturin==1.17.0 mypy==2.5.0

# It builds the crash handler for arm64.
oldest_rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
conda_packages "rust-$oldest_rust" "rust=$oldest_rust" "rust-std-aarch64-unknown-linux-gnu=$oldest_rust"

# Go 1.24 is the last release that ships `go tool addr2line` ready built.
conda_packages go-1.24 go-nocgo=1.24
conda_packages go-newest go-nocgo

# perf 6.12 and the newest, and a Python that writes a jitdump.
unpack_program perf-trixie trixie linux-perf perf
unpack_program perf-backports trixie-backports linux-perf perf
conda_packages python-3.13 python=3.13

# Of these kernels' debug files, the tests need the image's and those of the modules that they load.
booted_files='*/vmlinux* */xfs.ko* */overlay.ko* */nf_tables.ko* */loop.ko* */veth.ko* */tun.ko*'
# Debian 12's gcc leaves arm64's function starts without lines, which later ones do not.
ONLY=$booted_files unpack_kernel kernel-bookworm-arm64 bookworm arm64 linux-image-cloud-arm64

# shellcheck source=tests/system/traces/babeltrace2.sh
source tests/system/traces/babeltrace2.sh

fetch_kernel_scripts() {
  download_packages linux-source-6.12
  dpkg-deb -x ./*.deb .
  tar -xf usr/src/linux-source-6.12.tar.xz -C "$1" --occurrence \
    --strip-components=2 linux-source-6.12/scripts/{decode_stacktrace.sh,decodecode,faddr2line}
}
cached kernel-scripts fetch_kernel_scripts

# Debian has pprof as source only, and `go tool pprof` runs no symbolizer.
build_pprof() {
  GO111MODULE=off GOPATH=/usr/share/gocode CGO_ENABLED=0 go build -o "$1/pprof" github.com/google/pprof
}
cached google-pprof build_pprof
