


# shellcheck shell=sh
# For boot-kernel, with MODULES=loop. Records one program in each way, and keeps what perf itself makes of each.
modprobe loop
dd if=/dev/zero of=/tmp/disk bs=64k count=16
losetup /dev/loop0 /tmp/disk

record() { perf record -e cpu-clock -F 997 "$@" -- /work/program; }
record -g --buildid-all -o pointers.data
record --call-graph dwarf,4096 -z --buildid-mmap -o dwarf.data
record -g --buildid-mmap -o - >pipe.data
record -g -a --buildid-all -e sched:sched_switch -o all.data
record -g -o - | perf inject -b >injected.data
for name in pointers dwarf pipe all; do perf script --no-inline -i $name.data >$name.txt; done

perf script --no-inline -i all.data | awk -v RS= -v 'ORS=\n\n' '!/ sched:sched_switch: /' >first.txt
mv all.txt both.txt
mv first.txt all.txt
