# shellcheck shell=sh
# The third serial port leads to QEMU's monitor, so the guest has itself dumped.
exec 2>errors 3<>/dev/ttyS2
stty raw -echo <&3
monitor() {
  echo "{\"execute\": \"$1\", \"id\": \"$2\", \"arguments\": {$3}}" >&3
  while read -r reply <&3; do
    case $reply in *"\"$2\""*) echo "$reply" >>replies && break ;; esac
  done
}
dump() { monitor dump-guest-memory "$1" "\"paging\": false, \"protocol\": \"file:$1\", $2"; }
# This byte drops whatever the port echoed before.
printf '\377' >&3
monitor qmp_capabilities start ''

dump bare.elf '"begin": 0, "length": 4096'
modprobe qemu_fw_cfg
dump qemu.elf '"format": "elf"'
dump qemu.flat '"format": "kdump-zlib"'

load >calls
cat /proc/kallsyms >kallsyms
symidx lookup --json kernel <calls >live.json
symidx snapshot -o snapshot.json
symidx snapshot --binary -o snapshot.binary
symidx snapshot --binary --relative --with-modules -o snapshot.relative
symidx lookup --json kernel --layout /proc/kcore <calls >kcore.json
head -c 65536 /proc/kcore >kcore.start
