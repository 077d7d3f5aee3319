# shellcheck shell=bash
# Has makedumpfile turn QEMU's dumps into each of its own forms.
makedumpfile -R qemu.kdump <qemu.flat

# makedumpfile looks for the program headers right after the ELF header, where QEMU 7.2 has section headers.
install -m 600 qemu.elf vmcore
python3 - <<'PYTHON'
import struct

with open("vmcore", "r+b") as core:
    start = bytearray(core.read(4096))
    table, count = struct.unpack_from("<Q16xH", start, 32)
    start[64 : 64 + 56 * count] = start[table : table + 56 * count]
    struct.pack_into("<QQI6H", start, 32, 64, 0, 0, 64, 56, count, 0, 0, 0)
    core.seek(0)
    core.write(start)
PYTHON
makedumpfile -l -d 31 vmcore made.kdump
makedumpfile -F -l -d 31 vmcore >made.flat
makedumpfile -E -d 31 vmcore made.elf
makedumpfile -F -E -d 31 vmcore >made.elf.flat

head -c 64K qemu.elf >huge.elf
truncate -s 1T huge.elf
