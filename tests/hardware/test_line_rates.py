"""The rates in hardware/README.md are those of the real encoders."""

import re

import pytest

from trackalt_bridge.feed import Feed
from trackalt_bridge.ports.serial import LineSettings
from trackalt_bridge.records import UPDATE, joined
from trackalt_bridge.wire.formats import FORMATS
from trackalt_hardware.harness.verdict import bytes_per_s

BAUDS = (9600, 19200, 38400, 57600, 115200, 230400, 460800, 921600)


def test_the_page_gives_the_rates_of_the_real_encoders(updates, answer, pytestconfig):
    page = (pytestconfig.rootpath / "hardware" / "README.md").read_text()
    assert f"| format | direction | bytes | {' | '.join(map(str, BAUDS))} |" in page
    checked = updates.copy()
    checked["checked"] = True
    computed = {}
    for name, wire in FORMATS.items():
        sent = wire.encode(checked)
        carried = joined(wire.decode(wire.decoder(Feed(source=1)), [sent], datagrams=True), UPDATE)
        assert len(carried) == len(updates)
        for direction, data in (("updates", sent), ("answers", wire.answers.encode(answer(carried)))):
            size = len(data) / len(updates)
            computed[name, direction] = [size, *(bytes_per_s(LineSettings(), baud) / size for baud in BAUDS)]
    table = "\n".join(
        f"| `{name}` | {direction} | {size:.1f} | {' | '.join(f'{int(rate):,}' for rate in rates)} |"
        for (name, direction), (size, *rates) in computed.items()
    )
    rows = re.findall(r"^\| `(\w+)` \| (updates|answers) \| (.*) \|$", page, re.MULTILINE)
    stated = {(name, way): [float(cell.replace(",", "")) for cell in cells.split("|")] for name, way, cells in rows}
    # An answer's length depends a little on the trained weights.
    assert stated == {key: pytest.approx(row, rel=0.02, abs=1) for key, row in computed.items()}, table
