"""What unreadable input is taken for."""

import itertools

import numpy as np
import pytest

from trackalt_bridge.feed import PLAIN_FEED
from trackalt_bridge.wire.formats import CSV, FORMATS
from trackalt_edge.service.diagnosis import Diagnosis


def diagnosed(wire, data):
    decoder, diagnosis = wire.decoder(PLAIN_FEED), Diagnosis("the port", wire, serial=True, datagrams=False)
    list(decoder.feed(data))
    diagnosis.hear([data])
    return "".join(diagnosis.warnings(0, decoder.unreadable))


def at_another_baud(data, ratio):
    """What a UART reads that runs at `ratio` times the sender's rate."""
    bits = np.unpackbits(np.frombuffer(data, np.uint8)[:, None], axis=1, bitorder="little")
    levels = np.pad(bits, ((0, 0), (1, 1)), constant_values=((0, 0), (0, 1))).ravel()
    read, at = bytearray(), 0
    while at + 10 / ratio < len(levels):
        if levels[at] == 0 and levels[at - 1] == 1:
            read.append(sum(int(levels[int(at + (bit + 1.5) / ratio)]) << bit for bit in range(8)))
            at += int(9.5 / ratio)
        at += 1
    return bytes(read)


@pytest.mark.parametrize(("given", "sent"), list(itertools.permutations(FORMATS, 2)))
def test_another_format_is_named(updates, given, sent):
    data = b"".join(FORMATS[sent].encode(updates[row : row + 1]) for row in range(30))
    assert f"give --format {sent}." in diagnosed(FORMATS[given], data[5:])


@pytest.mark.parametrize("ratio", [1 / 12, 1 / 2, 2, 3, 12])
@pytest.mark.parametrize("name", FORMATS)
def test_a_wrong_baud_rate_is_suggested(updates, name, ratio):
    wire = FORMATS[name]
    assert "--baud" in diagnosed(wire, at_another_baud(wire.encode(updates[:150]), ratio))


def test_wrong_columns_are_not_blamed_on_the_line_and_comments_on_nothing():
    assert "--columns" in diagnosed(CSV, b"SAS12,FL350,north,east,12:00\n" * 20)
    assert diagnosed(CSV, b"# still here\n" * 100) == ""
    assert diagnosed(FORMATS["asterix"], bytes.fromhex("41000cf8010202000100000a") * 40) == ""
