#!/usr/bin/env bash
# Records a real program, and compares what symidx makes of that with `perf report`.
#
# usage: real.sh PERF MODE PROGRAM
#   MODE     as --call-graph takes it
#   PROGRAM  one of the functions below
set -euo pipefail
perf=$1 mode=$2 here=$(dirname "$0")
export PERF_BUILDID_DIR=$PWD/copies
record=("$perf" record -q -N -o perf.data -m 16M -e cpu-clock -F 1999 -k mono --call-graph "$mode")

# usage: compare RECORDING_FOR_PERF
compare() {
  python3 "$here/against_report.py" "$perf" "$1" cpu-clock folded "$mode" <table
}

profile() {
  symidx profile --quiet --no-inline --full-names --weight samples >folded
  symidx profile --quiet --no-inline --full-names --format top >table
}

# perf needs each compiled function as an ELF file.
compare_jit() {
  profile
  "$perf" inject --jit -i perf.data -o injected.data
  compare injected.data
}

cpp() {
  "${record[@]}" -- clang++-22 -O2 -S -o /dev/null "$here/mixed.cpp" -Dnoipa=noinline
  profile
  compare perf.data
}

rust() {
  # With fewer than 200 samples, a single one is more than the tolerance.
  # shellcheck disable=SC2016
  "${record[@]}" -- sh -c 'for _ in 1 2 3 4 5; do symidx build "$0" -o python.symidx; done' \
    "$SYMIDX_CORPUS/python3.11-dbg/usr/bin/python3.11d" >/dev/null
  profile
  mode+=+guesses
  compare perf.data
}

# perf needs the symbols, so it gets them afterwards.
stripped_go() {
  local root=$SYMIDX_CORPUS/go-1.24/go
  env -u GOROOT "$root/bin/go" build -ldflags=-compressdwarf=false -o whole cmd/gofmt
  strip -o gofmt whole
  "${record[@]}" --no-buildid -- ./gofmt -l "$root/src/"{net,go,runtime}/ >/dev/null 2>&1 || test -s perf.data
  profile
  cat whole >gofmt
  compare perf.data
}

node() {
  "${record[@]}" -- "${NODE:-node}" --perf-prof "$here/work.js"
  compare_jit
}

cpython() {
  "${record[@]}" -- "$SYMIDX_CORPUS/python-3.13/bin/python3" -X perf_jit "$here/work.py"
  compare_jit
  local pid
  pid=$("$perf" script -i perf.data -G -F pid | awk 'END { print $1 }')
  rm -f "/tmp/jit-$pid.dump" "/tmp/jitted-$pid-"*.so
}

# Its program is at a path where this machine has another, and has no build ID in the recording.
container() {
  mkdir -p root/{old,usr/bin}
  cp "$SYMIDX_CORPUS/python3.11-dbg/usr/bin/python3.11d" root/usr/bin/env
  ldd root/usr/bin/env | grep -o '/[^ ]*' | xargs cp -L --parents -t root
  cp -r "$SYMIDX_CORPUS/libpython3.11-minimal/usr/lib" root/usr
  mkfifo started
  unshare -mpf --kill-child sh -c 'mount --bind root root && cd root && pivot_root . old && PYTHONHOME=/usr exec env -S -c "
print(flush=True)
while True: sorted({str(i): [i] for i in range(9999)})"' >started &
  trap 'kill -9 $!' EXIT
  read -r <started
  "${record[@]}" --no-buildid -z -p "$(pgrep -P $!)" -- sleep 1
  profile
  compare perf.data
}

"$3"
