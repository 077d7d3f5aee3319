#!/usr/bin/env bash
# Records a command in one way, and compares what symidx makes of that with `perf report`.
#
# usage: cross.sh PERF EVENT MODE FORM COMMAND...
#   EVENT  as perf takes it. Each member of a group is compared
#   MODE   as --call-graph takes it, or none
#   FORM   file, pipe, z, folder or text
set -euo pipefail
perf=$1 event=$2 mode=$3 form=$4 here=$(dirname "$0")
export PERF_BUILDID_DIR=$PWD/copies
rm -rf perf.data
record=("$perf" record -q -N -o perf.data -m 8M -e "$event")
# With fewer than 200 samples, a single one is more than the tolerance.
[[ $event == sched:* ]] || record+=(-F 4999)
[[ $mode == none ]] || record+=(--call-graph "$mode")
case $form in
pipe) "${record[@]}" -o - -- "${@:5}" >pipe.data ;;
z) "${record[@]}" -z -- "${@:5}" ;;
folder) "${record[@]}" --threads -- "${@:5}" ;;
*) "${record[@]}" -- "${@:5}" ;;
esac
oracle=perf.data
# perf inject would lose the tracepoint, or the deferred chains.
if [[ $form == pipe && ($event == sched:* || $mode == *defer) ]]; then
  oracle=pipe.data
elif [[ $form == pipe ]]; then
  # perf report gives no totals for that form, and 6.1 cannot make a file of it.
  [[ $perf != perf ]] || perf=$SYMIDX_CORPUS/perf-trixie/bin/perf
  "$perf" inject -i pipe.data -o perf.data
fi
# A tracepoint has no address in the text unless that is asked for.
[[ $form != text ]] || "$perf" script -i perf.data --no-inline -F +ip,+sym,+symoff,+dso >perf.txt

profile() {
  case $form in
  pipe) symidx profile - "$@" < <(cat pipe.data) ;;
  text) symidx profile perf.txt "$@" ;;
  *) symidx profile "$@" ;;
  esac
}
members=${event#\{}
members=${members%\}*}
for member in ${members//,/ }; do
  profile --quiet -e "$member" --no-inline --full-names --weight samples >folded
  profile --quiet -e "$member" --no-inline --full-names --format top | python3 "$here/against_report.py" "$perf" "$oracle" "$member" folded "$mode"
done
