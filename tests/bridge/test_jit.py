import os
import subprocess
import sys

import numba
import pytest

from trackalt_bridge.wire.asterix.fields import unsigned

PROGRAM = """
from trackalt_bridge.jit import entry_point
from trackalt_base.units import FACTOR
from trackalt_top.rooms.inner.offsets import OFFSET

@entry_point
def result():
    return FACTOR + OFFSET
"""


@pytest.mark.parametrize("edited", ["trackalt_base/units.py", "trackalt_top/rooms/inner/offsets.py"])
def test_an_edit_to_a_plain_constant_anywhere_reaches_cached_code(tmp_path, edited):
    files = {
        "trackalt_base/__init__.py": "",
        "trackalt_base/units.py": "FACTOR = 1",
        "trackalt_top/__init__.py": "",
        "trackalt_top/rooms/inner/offsets.py": "OFFSET = 1",
        "trackalt_top/other/program.py": PROGRAM,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    def result():
        script = "from trackalt_top.other.program import result; print(result(), len(result.stats.cache_hits))"
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()

    assert [result(), result()] == [["2", "0"], ["2", "1"]]
    (tmp_path / edited).write_text(files[edited] + "0")
    assert result() == ["11", "0"]


@pytest.mark.skipif(not os.environ.get("NUMBA_BOUNDSCHECK"), reason="`make test-bounds` runs this")
def test_with_bounds_checks_on_a_read_past_the_end_is_caught():
    with pytest.raises(IndexError):
        numba.njit(lambda data: unsigned(data, 1, 2))(b"ab")
