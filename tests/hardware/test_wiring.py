"""The drawings for a line that another system reads."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

HARDWARE = Path(__file__).parents[2] / "hardware"


@pytest.mark.parametrize(("line", "outputs"), [("rs232", "T1OUT"), ("rs422", "Y, Z")])
def test_listening_connects_no_transmitter(line, outputs):
    name = f"wiring-{line}-listen.svg"
    drawing = ElementTree.parse(HARDWARE / name)
    assert {f"{outputs}: not connected", "pin 8: not connected"} <= {part.text for part in drawing.iter()}
    assert "answers" not in {part.get("class") for part in drawing.iter()}
    assert f"({name})" in (HARDWARE / "README.md").read_text(encoding="utf-8")
