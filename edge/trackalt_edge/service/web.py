"""Serve the latest status over HTTP, at /status and /metrics. Its threads only read what the service has left them."""

import socket
import socketserver
import threading
import time
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

import msgspec
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from trackalt_bridge.errors import InputError
from trackalt_bridge.ports.names import Endpoint
from trackalt_edge.service.metrics import StatusCollector
from trackalt_edge.status import StatusRecord

# Requests share the processor with the answers, so they are taken no faster than this, and only so many at once.
_REQUEST_EVERY_S, _MOST_CLIENTS = 0.02, 16
# A client that is silent for this long is given up, and so is the oldest when there are too many.
_CLIENT_S = 5.0


class _Handler(BaseHTTPRequestHandler):
    server: "StatusServer"
    timeout = _CLIENT_S

    def do_GET(self) -> None:
        status, path = self.server.status, self.path.partition("?")[0]
        if path not in ("/metrics", "/status"):
            self.send_error(HTTPStatus.NOT_FOUND, explain="There are /metrics and /status")
            return
        if status is None:
            self.send_error(HTTPStatus.SERVICE_UNAVAILABLE, explain="The service is starting")
            return
        body = generate_latest(StatusCollector(status)) if path == "/metrics" else msgspec.json.encode(status) + b"\n"
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4 if path == "/metrics" else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """A scrape is no news."""


class StatusServer(socketserver.ThreadingTCPServer):
    """Set `status`, and do not change that record afterwards."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = 64

    def __init__(self, endpoint: Endpoint) -> None:
        self.status: StatusRecord | None = None
        self._clients: list[socket.socket] = []
        self.address_family = socket.AF_INET6 if endpoint.host.version == 6 else socket.AF_INET
        try:
            super().__init__((str(endpoint.host), endpoint.port), _Handler)
        except OSError as error:
            raise InputError(
                f"Cannot serve metrics at {endpoint.host}, port {endpoint.port}: {error.strerror}. "
                "Give an address of this machine, and a free port from 1024 up."
            ) from error
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def process_request(self, request: Any, client_address: Any) -> None:
        self._clients = [*(client for client in self._clients if client.fileno() >= 0), request]
        if len(self._clients) > _MOST_CLIENTS:
            with suppress(OSError):
                self._clients.pop(0).shutdown(socket.SHUT_RDWR)
        super().process_request(request, client_address)
        time.sleep(_REQUEST_EVERY_S)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that hangs up is no news either."""
