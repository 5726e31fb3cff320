"""What systemd hears from the service."""

import re
import socket

from trackalt_edge.service.watchdog import report_alive
from trackalt_edge.status import StatusRecord


def test_a_status_too_long_for_systemd_is_shortened_and_still_feeds_the_watchdog(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NOTIFY_SOCKET", "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("notify")
        for _ in range(2000):  # far more than the socket holds: a systemd that is not reading must not stop us
            report_alive(StatusRecord("a", warnings=["long"] * 1000))
        assert re.fullmatch(rb'READY=1\nWATCHDOG=1\nSTATUS={"model_id":"a",[^[]*}', systemd.recv(4096))
