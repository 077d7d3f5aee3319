"""Has systemd-coredump report a stopped process and its core, and prints the journal's message.

usage: journal.py SYSTEMD_COREDUMP PID CORE
Run it with a /run of its own: it stands in for systemd's socket and for the journal.
"""

import os
import socket
import struct
import subprocess
import sys

program, pid, core = sys.argv[1:]
os.makedirs("/run/systemd/journal")
journal = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
journal.bind("/run/systemd/journal/socket")
service = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
service.bind("/run/systemd/coredump")
service.listen()
for listener in (journal, service):
    listener.settimeout(60)
with open(core, "rb") as file:
    subprocess.Popen([program, pid, "0", "0", "11", "1700000000", str(1 << 40), "host", "1"], stdin=file)
connection = service.accept()[0]
subprocess.Popen(["sh", "-c", 'LISTEN_FDS=1 LISTEN_PID=$$ exec "$0" 3<&0', program], stdin=connection.fileno())
while True:
    entry, descriptors, _, _ = socket.recv_fds(journal, 1 << 20, 1)
    entry = os.pread(descriptors[0], 1 << 24, 0) if descriptors else entry
    if b"Stack trace" in entry:
        rest = entry.split(b"MESSAGE\n")[1]
        print(rest[8 : 8 + struct.unpack("<Q", rest[:8])[0]].decode())
        break
