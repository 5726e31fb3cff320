"""TCP ports, against a server on the loopback interface."""

import select
import socket
import time

import pytest

from trackalt_bridge.ports.framing import Terminated
from trackalt_bridge.ports.names import PortName
from trackalt_bridge.ports.opening import open_port, open_ports
from trackalt_bridge.ports.outbox import MAX_QUEUED_ANSWERS, Outbox
from trackalt_bridge.ports.serial import LineSettings


@pytest.fixture
def server():
    with socket.socket() as bound:
        bound.settimeout(5)
        bound.bind(("127.0.0.1", 0))
        yield bound, PortName(f"tcp://127.0.0.1:{bound.getsockname()[1]}")


def received(port):
    assert select.select([port], [], [], 5)[0]
    return port.receive(100)


def test_a_peer_is_waited_for_and_found_again(server):
    listener, name = server
    with open_ports(name, name, LineSettings()) as (port, sink):
        assert port is sink
        assert (port.gone, port.fileno(), port.write(b"x")) == (True, -1, 0)
        assert "refused" in port.problem
        listener.listen()
        for word in (b"first", b"second"):
            assert any(port.reopen() or time.sleep(0.01) for _ in range(100))
            with listener.accept()[0] as peer:
                peer.sendall(word)
                assert (received(port), port.problem) == ([word], "")
            assert (received(port), port.gone) == ([], True)


def test_a_reader_that_stalls_loses_answers_and_one_that_leaves_raises_nothing(server):
    listener, name = server
    listener.listen()
    with open_port(name, LineSettings(), reading=False) as port:
        outbox = Outbox(port, Terminated(b"\n"), may_drop=True)
        with listener.accept()[0]:
            for _ in range(100):
                outbox.send((b"x" * 49 + b"\n") * 1000, 1000)
            assert outbox.queued == MAX_QUEUED_ANSWERS
            assert outbox.dropped > 50_000
        assert select.select([port], [], [], 5)[0]
        outbox.flush()
        assert port.gone
