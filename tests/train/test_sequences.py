import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from trackalt_train.networks.sequences import Sequences


@settings(derandomize=True, deadline=None)
@given(lengths=st.lists(st.integers(1, 200), min_size=1, max_size=8), seed=st.integers(0, 99))
def test_windows_teach_every_update_once_and_never_cross_tracks(lengths, seed):
    track = np.repeat(np.arange(len(lengths)), lengths)
    sequences = Sequences(np.arange(len(track)), np.cumsum(lengths) - lengths, np.cumsum(lengths))
    rows, mid_track = sequences.windows(48, 8, np.random.default_rng(seed))
    assert all(len(set(track[window[window >= 0]])) == 1 for window in rows)
    rows[mid_track, :8] = -1
    assert sorted(rows[rows >= 0]) == list(range(len(track)))
