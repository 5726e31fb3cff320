"""UDP ports, on loopback."""

import select
import socket
from contextlib import closing

import pytest

from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import Feed
from trackalt_bridge.ports.framing import Terminated
from trackalt_bridge.ports.names import PortName
from trackalt_bridge.ports.opening import open_ports
from trackalt_bridge.ports.outbox import Outbox
from trackalt_bridge.ports.serial import LineSettings
from trackalt_bridge.ports.udp import DATAGRAM_BYTES, UdpPort
from trackalt_bridge.wire.formats import CSV, FORMATS


@pytest.fixture
def udp_port_number():
    with socket.socket(type=socket.SOCK_DGRAM) as spare:
        spare.bind(("127.0.0.1", 0))
        return spare.getsockname()[1]


def received(port):
    assert select.select([port], [], [], 10)[0]
    return port.receive(2**18)


@pytest.mark.parametrize(
    "form", ["udp://localhost:{}", "udp://239.255.62.1:{}?interface=lo", "udp://239.255.62.1:{}?interface=127.0.0.1"]
)
def test_answers_go_out_as_datagrams_of_whole_records(udp_port_number, form):
    name, data = form.format(udp_port_number), b"".join(b"%030d\n" % n for n in range(200)) + b"x" * 2000 + b"\n"
    with (
        closing(UdpPort(PortName.parse(name, "link"), listening=True)) as source,
        closing(UdpPort(PortName.parse(name, "link"), listening=False)) as sink,
    ):
        Outbox(sink, Terminated(b"\n"), True).send(data, 201)
        datagrams = received(source)
    assert b"".join(datagrams) == data
    assert all(each.endswith(b"\n") and (len(each) <= DATAGRAM_BYTES or each.count(b"\n") == 1) for each in datagrams)


def test_only_the_named_address_is_bound(udp_port_number):
    with (
        closing(UdpPort(PortName.parse(f"udp://127.0.0.1:{udp_port_number}", "link"), listening=True)) as port,
        socket.socket(type=socket.SOCK_DGRAM) as other,
    ):
        other.bind(("127.0.0.2", udp_port_number))
        other.sendto(b"theirs", ("127.0.0.2", udp_port_number))
        other.sendto(b"ours", ("127.0.0.1", udp_port_number))
        assert received(port) == [b"ours"]


def test_answers_that_the_network_refuses_are_counted(udp_port_number):
    name = f"udp://127.0.0.1:{udp_port_number}"
    with (
        closing(UdpPort(PortName.parse(name, "link"), listening=True)) as source,
        closing(UdpPort(PortName.parse(name, "link"), listening=False)) as sink,
    ):
        outbox = Outbox(sink, Terminated(b"\n"), True)
        outbox.send(b"x" * 70_000 + b"\nnext\n", 2)
        assert (received(source), outbox.dropped, outbox.queued) == ([b"next\n"], 1, 0)


@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]"])
def test_batches_keep_each_datagram_whole_and_in_order_and_lose_only_the_refused(udp_port_number, host):
    name = PortName.parse(f"udp://{host}:{udp_port_number}", "link")
    records = [b"x" * 60_000 + b"\n", *(b"%d\n" % n for n in range(150))]
    try:
        source = UdpPort(name, listening=True)
    except InputError:
        pytest.skip("this machine has no IPv6")
    with closing(source), closing(UdpPort(name, listening=False)) as sink:
        outbox = Outbox(sink, Terminated(b"\n", alone=True), True)
        outbox.send(b"".join([*records[:70], b"x" * 70_000 + b"\n", *records[70:]]), len(records) + 1)
        assert (received(source), outbox.dropped, outbox.queued) == (records, 1, 0)
        assert source.receive(2**18) == []


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("udp://:8600", "no numeric IP address"),
        ("udp:127.0.0.1:8600", "no numeric IP address"),
        ("udp://127.0.0.1", "no port number"),
        ("udp://127.0.0.1:99999", "no port number"),
        ("udp://127.0.0.1:8600?ttl=3", "no setting `ttl`"),
        ("udp://127.0.0.1:8600?interface=lo", "not a multicast group"),
    ],
)
def test_a_wrong_address_is_refused_with_the_cause(name, cause):
    with pytest.raises(InputError, match=cause):
        PortName.parse(name, "in")


def test_ports_that_cannot_work_are_refused_with_the_cause(udp_port_number):
    name = f"udp://127.0.0.1:{udp_port_number}"
    cases = [
        (name, "-", "another program listens"),
        (name, name, "come back as input"),
        (name.replace("udp", "tcp"), "-", "not a port"),
        (f"udp://239.255.62.1:{udp_port_number}?interface=none9", "-", "no network interface none9"),
    ]
    with closing(UdpPort(PortName.parse(name, "link"), listening=True)):
        for in_name, out_name, cause in cases:
            with pytest.raises(InputError, match=cause), open_ports(in_name, out_name, LineSettings()):
                pass


@pytest.mark.parametrize("wire", FORMATS.values(), ids=FORMATS)
def test_each_datagram_ends_its_records_and_none_resets(wire):
    (update,) = CSV.decoder(Feed()).feed(b"100,7,55,8,1000\n")
    record = wire.encode(update)
    unended = record[:-1] if wire.terminator else record
    datagrams = [unended, record[:5], b"", wire.reset, record * 2]
    (updates,) = wire.decode(wire.decoder(Feed(controls=False)), datagrams, datagrams=True)
    assert updates["time"].tolist() == [100] * 3


def test_a_header_in_a_datagram_changes_nothing():
    datagrams = [b"time,track_id,lon_deg,lat_deg,alt_m", b"100,7,55,8,1000"]
    decoder = CSV.decoder(Feed(controls=False))
    (updates,) = CSV.decode(decoder, datagrams, datagrams=True)
    assert (updates["lat_deg"].tolist(), decoder.unreadable) == ([55], 1)
