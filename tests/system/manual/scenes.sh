# shellcheck shell=bash
# What each page of the manual takes for granted. A page's commands run after its function, in the same shell.

export CARGO_HOME=${CARGO_HOME:-$HOME/.cargo} RUSTUP_HOME=${RUSTUP_HOME:-$HOME/.rustup}
export HOME=$PWD
unset SYMIDX_STORE XDG_CACHE_HOME
rm -rf .cache
cp "$REPO/examples/app.c" .

with_crash_handler() {
  local binaries
  binaries=$(dirname "$(command -v symidx)")
  "$REPO/crash/build" lib --target-dir "${binaries%/*}"
  export LD_LIBRARY_PATH=$PWD/lib
}

# Not every machine counts cycles. And where its output is a pipe, perf records into that.
perf() {
  case $1:${2:-} in
    record:-e) command perf "$@" >/dev/null ;;
    record:*) command perf record -e cpu-clock "${@:2}" >/dev/null ;;
    *) command perf "$@" ;;
  esac
}

# `out` has what a guest left. Only its kernel and two modules are packaged, which is quicker to read.
with_crashed_kernel() {
  sed -n '/Kernel panic/,$p' out/console.txt >oops.txt
  cp out/ftrace-fields.txt trace.txt
  [[ ! -e linux-image-test-dbg_1.deb ]] || return 0
  mkdir -p package/DEBIAN
  printf 'Package: linux\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n' >package/DEBIAN/control
  (cd "$SYMIDX_CORPUS/linux-image-6.12-cloud-amd64-dbg" &&
    find . -type f \( -name 'vmlinux-*' -o -name loop.ko -o -name xfs.ko \) -exec cp --parents -t "$HOME/package" {} +)
  dpkg-deb -Znone --build package linux-image-test-dbg_1.deb
  rm -r package
}

README_scene() {
  with_crashed_kernel
  with_crash_handler
  ulimit -c 0
}

kernels_scene() {
  with_crashed_kernel
}

# The page's only command for the traced machine is `snapshot`.
sudo() {
  "$@" --root out/root
}

install_scene() {
  cp dist/*.tar.gz .
}

crashes_scene() {
  with_crash_handler
  mkdir hung
  cc -g -O2 app.c -o hung/app
  hung/app hang >/dev/null 2>&1 &
  PID=$!
  trap 'kill $PID' EXIT
  # This machine may send its cores elsewhere.
  # shellcheck disable=SC2317 # The page calls it.
  symidx() {
    [[ $* != 'stack core' || -e core ]] || gdb -batch -ex 'run crash' -ex 'gcore core' ./app >/dev/null 2>&1
    command symidx "$@"
  }
}

shipping_scene() {
  unset CARGO_TARGET_DIR
  mkdir src
  printf '[package]\nname = "server"\nedition = "2021"\n' >Cargo.toml
  echo 'fn main() {}' >src/main.rs
  mkdir build
  cc -g app.c -o build/app
}

agents_scene() {
  cp "$REPO/bindings/c/examples/backtrace.c" .
  export PKG_CONFIG_PATH=$PWD/usr/lib/pkgconfig LD_LIBRARY_PATH=$PWD/usr/lib
}

profiles_scene() { :; }
stores_scene() { :; }
tools_scene() { :; }
reference_scene() { :; }
limits_scene() { :; }
