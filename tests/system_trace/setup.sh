# shellcheck shell=bash
install_packages llvm-22 elfutils gawk g++ make pkg-config shellcheck python3 qemu-system-x86 busybox-static cpio kmod \
  xz-utils linux-perf bpftrace babeltrace2 libbabeltrace2-dev libgoogle-perftools4 golang-go \
  golang-github-google-pprof-dev
unpack_packages linux-image-6.12-cloud-amd64 linux-image-6.12-cloud-amd64-dbg
unpack_packages python3.11-dbg

if [[ ! -d $SYMIDX_CORPUS/kernel-scripts ]]; then
  unpack_packages linux-source-6.12
  scripts=$(mktemp -d "$SYMIDX_CORPUS/.unpack.XXXXXX")
  tar -xf "$SYMIDX_CORPUS/linux-source-6.12/usr/src/linux-source-6.12.tar.xz" -C "$scripts" --occurrence \
    --strip-components=2 linux-source-6.12/scripts/{decode_stacktrace.sh,decodecode,faddr2line}
  mv "$scripts" "$SYMIDX_CORPUS/kernel-scripts"
  rm -r "$SYMIDX_CORPUS/linux-source-6.12"
fi

# Debian has pprof as source only, and `go tool pprof` runs no symbolizer.
[[ -x $SYMIDX_CORPUS/google-pprof/pprof ]] ||
  GO111MODULE=off GOPATH=/usr/share/gocode CGO_ENABLED=0 go build -o "$SYMIDX_CORPUS/google-pprof/pprof" github.com/google/pprof
