"""arp.py SENDER TARGET SECONDS prints the MAC address of whoever has TARGET on eth0, and fails if nobody answers."""
import select
import socket
import struct
import sys
import time

ARP = 0x0806
sender, target = (socket.inet_aton(address) for address in sys.argv[1:3])
link = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(ARP))
link.bind(("eth0", ARP))
request = struct.pack("!HHBBH", 1, 0x0800, 6, 4, 1) + link.getsockname()[4] + sender + bytes(6) + target

deadline, next_request = time.monotonic() + float(sys.argv[3]), 0
while (now := time.monotonic()) < deadline:
    if now >= next_request:
        link.sendto(request, ("eth0", ARP, 0, 0, b"\xff" * 6))
        next_request = now + 0.3
    reply = link.recv(64) if select.select([link], [], [], 0.1)[0] else b""
    if reply[6:8] == b"\0\2" and reply[14:18] == target:
        print(reply[8:14].hex(":"))
        sys.exit(0)
sys.exit(1)
