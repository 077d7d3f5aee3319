# shellcheck shell=sh
exec 2>errors
tracing=/sys/kernel/tracing
modprobe loop
cat /kprobes >>$tracing/kprobe_events
cat /uprobes >>$tracing/uprobe_events
echo 1 >$tracing/events/symidx/enable
for _ in 1 2 3 4 5 6 7; do
  echo >/proc/sysrq-trigger
  losetup /dev/loop0 /kprobes && losetup -d /dev/loop0
  /bin/app c >/dev/null
  /bin/app i >/dev/null
done
echo 0 >$tracing/events/symidx/enable
cat $tracing/kprobe_profile $tracing/uprobe_profile >hits
