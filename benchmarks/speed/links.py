"""Other ways than a pty to reach a contestant: pipes, UDP, and a whole site's ports on loopback."""

import os
import select
import socket
import subprocess
import threading
import urllib.request
from collections.abc import Sequence
from contextlib import ExitStack

from trackalt_bridge.ports.udp import DATAGRAM_BYTES
from trackalt_hardware.local_run import Started

_HOST = "127.0.0.1"
# One line of our own CSV has about a hundred bytes.
_LONGEST_LINE_BYTES = 116
SCRAPE_EVERY_S = 0.25


def _free_port(kind: socket.SocketKind) -> int:
    with socket.socket(type=kind) as free:
        free.bind((_HOST, 0))
        return int(free.getsockname()[1])


class PipeRun(Started):
    def __init__(self, command: Sequence[str]) -> None:
        with ExitStack() as stack:
            self.start(stack, command, ["-", "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            assert self.process.stdin and self.process.stdout
            self.to, self.back = self.process.stdin.fileno(), self.process.stdout.fileno()
            os.set_blocking(self.to, False)


class UdpRun(Started):
    datagram_updates = DATAGRAM_BYTES // _LONGEST_LINE_BYTES

    def __init__(self, command: Sequence[str]) -> None:
        with ExitStack() as stack:
            ours, port = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)), _free_port(socket.SOCK_DGRAM)
            sender = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            ours.bind((_HOST, 0))
            sender.connect((_HOST, port))
            self.to, self.back = sender.fileno(), ours.fileno()
            self.start(stack, command, [f"udp://{_HOST}:{each}" for each in (port, ours.getsockname()[1])])


class Site:
    """A receiver, two displays and a scraper, each a thread of the driver. `options` tell `run` where they are."""

    def __init__(self) -> None:
        self._servers = [socket.create_server((_HOST, 0)) for _ in range(3)]
        truth, cat062, cot = (f"tcp://{_HOST}:{server.getsockname()[1]}" for server in self._servers)
        self._metrics = f"{_HOST}:{_free_port(socket.SOCK_STREAM)}"
        self.options = ["--truth", truth, "--metrics", self._metrics]
        self.options += ["--out", f"{cat062}?format=asterix&source=9/9", "--out", f"{cot}?format=cot"]
        self._closed, self._clients = threading.Event(), list[socket.socket]()

    def connect(self) -> None:
        """Once `run` is ready."""
        self._clients = [server.accept()[0] for server in self._servers]
        for work in (self._drain, self._scrape):
            threading.Thread(target=work, daemon=True).start()

    def send_truth(self, data: bytes) -> None:
        threading.Thread(target=self._clients[0].sendall, args=[data], daemon=True).start()

    def get(self, path: str) -> bytes:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{self._metrics}{path}") as page:
            return bytes(page.read())

    def close(self) -> None:
        self._closed.set()
        threading.Event().wait(2 * SCRAPE_EVERY_S)
        for each in (*self._clients, *self._servers):
            each.close()

    def _drain(self) -> None:
        room = bytearray(2**20)
        while not self._closed.is_set():
            for client in select.select(self._clients[1:], [], [], SCRAPE_EVERY_S)[0]:
                client.recv_into(room)

    def _scrape(self) -> None:
        while not self._closed.wait(SCRAPE_EVERY_S):
            self.get("/metrics")
