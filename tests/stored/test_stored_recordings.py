"""One recording of each released format, from `trackalt record` of that release. Never regenerate them.

Each holds the first 300 updates of the table beside it: format 1 as a stream, and format 2 in datagrams, with a truth
feed whose port gave `geoid=19`.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from trackalt_analysis.readers.recordings import stream_tracks
from trackalt_analysis.readers.truth_reading import read_truth
from trackalt_bridge.recording.file import MAGIC, VERSION
from trackalt_bridge.records import UPDATE, UPDATE_COLUMNS, joined

HERE = Path(__file__).parent
UPDATES, GEOID_M = 300, 19


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_released_recording_opens_whole(version):
    recording, table = HERE / f"format-{version}.rec", HERE / f"format-{version}.csv.gz"
    updates, expected = (joined(stream_tracks(path), UPDATE) for path in (recording, table))
    assert recording.read_bytes().startswith(MAGIC + bytes([version]))
    for column in UPDATE_COLUMNS:
        np.testing.assert_array_equal(updates[column], expected[column][:UPDATES])


def test_its_truth_opens_too():
    truth, table = read_truth([HERE / "format-2.rec"]), pd.read_csv(HERE / "format-2.csv.gz")[:UPDATES]
    assert truth.datum == "wgs84"
    np.testing.assert_allclose(np.sort(truth.points["alt_m"]), np.sort(table["true_alt_m"] + GEOID_M))
