"""Tell systemd that the service is ready and alive, by the protocol of sd_notify(3)."""

import os
import socket
from contextlib import suppress

import msgspec

from trackalt_edge.status import StatusRecord

# systemd ignores a datagram of more than 4096 bytes.
_MAX_STATUS_BYTES = 4000


def report_alive(status: StatusRecord) -> None:
    """Feed the watchdog and set the unit's status text. Outside systemd this does nothing."""
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    text = msgspec.json.encode(status)
    if len(text) > _MAX_STATUS_BYTES:
        fields = msgspec.to_builtins(status)
        text = msgspec.json.encode({key: each for key, each in fields.items() if not isinstance(each, list | dict)})
    # Answers never wait for systemd. Each report says READY, so the next one makes up for one that was lost.
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
        link.setblocking(False)
        link.sendto(b"READY=1\nWATCHDOG=1\nSTATUS=" + text, "\0" + address[1:] if address[0] == "@" else address)
