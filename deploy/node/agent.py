"""agent.py MESSAGE answers just enough of the QEMU guest agent's protocol for Slipway to read why this guest failed."""
import json
import os
import re
import sys
import time

port = os.open("/dev/virtio-ports/org.qemu.guest_agent.0", os.O_RDWR | os.O_NOCTTY)
RESULTS = {"guest-ping": {}, "guest-get-osinfo": {"variant-id": "slipway-failed", "variant": sys.argv[1]}}


def answer(request):
    command = request.get("execute", "")
    if command.startswith("guest-sync"):
        reply = {"return": request["arguments"]["id"]}
    elif command in RESULTS:
        reply = {"return": RESULTS[command]}
    else:
        reply = {"error": {"class": "CommandNotFound", "desc": "qemu-guest-agent is not installed"}}
    os.write(port, (b"\xff" if command == "guest-sync-delimited" else b"") + json.dumps(reply).encode() + b"\n")


pending = ""
while True:
    received = os.read(port, 4096)
    if not received:
        # A read returns at once while the host is not connected.
        time.sleep(0.2)
    pending = re.sub(r"^[^{]*", "", pending + received.decode("latin1"))
    try:
        while True:
            request, end = json.JSONDecoder().raw_decode(pending)
            pending = re.sub(r"^[^{]*", "", pending[end:])
            answer(request)
    except ValueError:
        pass
