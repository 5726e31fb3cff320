"""Receive and send many datagrams in one system call. Python's `socket` lacks Linux's recvmmsg(2) and sendmmsg(2)."""

import ctypes
import mmap
import socket
import struct
import sys

import numpy as np

from trackalt_bridge.ports.names import Endpoint

BATCH = 64
LONGEST_DATAGRAM_BYTES = 2**16
# At a power of two apart, all datagrams would compete for one place in the processor's cache.
_APART_BYTES = LONGEST_DATAGRAM_BYTES + 192

# C's `iovec`, `msghdr` and `mmsghdr`.
_SPAN = np.dtype([("base", np.uintp), ("size", np.uintp)])
_WORDS = [(name, np.uintp) for name in ("spans", "span_count", "control", "control_size")]
_HEADER = np.dtype([("name", np.uintp), ("name_size", np.uintc), *_WORDS, ("flags", np.intc)], align=True)
_MESSAGE = np.dtype([("header", _HEADER), ("size", np.uintc)], align=True)
_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None


class _Batch:
    """Each call does nothing on other systems, or on any error: the socket's own method then says what is wrong."""

    def __init__(self) -> None:
        self._spans, self._messages = np.zeros(BATCH, _SPAN), np.zeros(BATCH, _MESSAGE)
        self._messages["header"]["spans"] = self._spans.ctypes.data + _SPAN.itemsize * np.arange(BATCH)
        self._messages["header"]["span_count"] = 1
        self._pointer = ctypes.c_void_p(self._messages.ctypes.data)


class Receiver(_Batch):
    def __init__(self) -> None:
        super().__init__()
        # Only the pages that datagrams reach take memory.
        self._buffer = mmap.mmap(-1, BATCH * _APART_BYTES)
        self._starts, self._sizes = range(0, len(self._buffer), _APART_BYTES), self._messages["size"]
        self._spans["base"] = np.frombuffer(self._buffer, np.uint8).ctypes.data + np.array(self._starts)
        self._spans["size"] = LONGEST_DATAGRAM_BYTES

    def receive(self, descriptor: int, most: int) -> list[bytes]:
        count = _LIBC.recvmmsg(descriptor, self._pointer, min(most, BATCH), 0, None) if _LIBC else 0
        if count <= 1:
            return [self._buffer[: self._sizes.item(0)]] if count == 1 else []
        buffer, sizes = self._buffer, self._sizes[:count].tolist()
        return [buffer[start : start + size] for start, size in zip(self._starts, sizes, strict=False)]


class Sender(_Batch):
    def __init__(self, to: Endpoint) -> None:
        super().__init__()
        # C's `sockaddr_in` or `sockaddr_in6`.
        family, layout = (socket.AF_INET, "!H4s8x") if to.host.version == 4 else (socket.AF_INET6, "!H4x16s4x")
        self._name = np.frombuffer(struct.pack("H", family) + struct.pack(layout, to.port, to.host.packed), np.uint8)
        self._messages["header"]["name"], self._messages["header"]["name_size"] = (
            self._name.ctypes.data,
            len(self._name),
        )

    def send(self, descriptor: int, data: bytes, bounds: list[int]) -> int:
        """Send the bytes from each bound to the next. Returns how many datagrams went."""
        edges = np.array(bounds[: BATCH + 1])
        spans = self._spans[: len(edges) - 1]
        spans["base"], spans["size"] = np.frombuffer(data, np.uint8).ctypes.data + edges[:-1], edges[1:] - edges[:-1]
        return max(int(_LIBC.sendmmsg(descriptor, self._pointer, len(spans), 0)), 0) if _LIBC else 0
