# shellcheck shell=bash
# Installs and downloads what only the longer suite needs. Source it after setup.sh.

# Each release of Go, and real programs written in it.
for minor in 20 21 22 23 25; do conda_packages "go-1.$minor" "go-nocgo=1.$minor"; done
conda_packages go-programs terraform actionlint grpcurl rclone kubernetes-client docker-compose temporalio-cli traefik
unpack_packages age caddy containerd direnv fzf gh git-lfs hugo prometheus-node-exporter restic runc shfmt

conda_packages nodejs-newest nodejs

install_packages qemu-system-ppc qemu-system-misc
# shellcheck disable=SC2154 # setup.sh sets booted_files.
{
  ONLY=$booted_files unpack_kernel kernel-s390x bookworm s390x linux-image-s390x
  ONLY=$booted_files unpack_kernel kernel-ppc64el bookworm ppc64el linux-image-powerpc64le
  ONLY=$booted_files unpack_kernel kernel-riscv64 trixie riscv64 linux-image-riscv64
  ONLY=$booted_files unpack_kernel kernel-backports trixie-backports amd64 linux-image-cloud-amd64
}

# perf for the arm64 guest, with all that it links.
unpack_from_suite perf-arm64 bookworm arm64 linux-perf libc6 libbabeltrace1 libbz2-1.0 libcap2 libcrypt1 libdw1 libelf1 \
  libexpat1 libgcc-s1 libglib2.0-0 liblzma5 libnuma1 libopencsd1 libpcre2-8-0 libperl5.36 libpopt0 libpython3.11 libslang2 \
  libssl3 libstdc++6 libunwind8 libuuid1 libzstd1 zlib1g

# The later kernel's debug package as it is downloaded.
# shellcheck disable=SC2154 # setup.sh sets later_release.
cached "deb-$later_release" keep_packages "linux-image-$later_release-dbg"
