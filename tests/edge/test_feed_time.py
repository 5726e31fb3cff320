"""The engine follows the feed's clock alone, so a device needs none of its own."""

import numpy as np
import pytest

from trackalt_bridge.records import track_ids
from trackalt_edge.engine import Engine


@pytest.mark.parametrize("jump_s", [-1e7, -3600, -90, -30, 30, 90, 3600, 1e7])
def test_after_a_tracker_restart_with_its_clock_moved_the_answers_recover(model, answer, updates, jump_s):
    moved, engine = updates.copy(), Engine(model)
    for name in ("time", "plot_time"):
        moved[name][2000:] += jump_s
    answers, clean = engine.answer(moved), answer(updates)
    later = updates["time"] > updates["time"][2000] + 90
    assert later.sum() > 500
    assert np.mean((answers["status"] == clean["status"])[later]) > 0.98
    assert np.mean(abs(answers["correction_m"] - clean["correction_m"])[later] < answers["bound95_m"][later]) > 0.95
    assert engine.health().tracks == len(set(track_ids(updates)[updates["time"] >= updates["time"][-1] - 60]))
    assert not engine.health().warnings


def test_a_duplicated_update_is_answered_and_its_plot_counts_once(answer, updates):
    twice, once = answer(np.repeat(updates, 2)), answer(updates)
    assert np.mean(twice["status"][1::2] == once["status"]) > 0.97
    assert np.mean(abs(twice["correction_m"][1::2] - once["correction_m"]) < once["bound95_m"] / 2) > 0.98
    assert twice["bound95_m"].mean() > 0.9 * once["bound95_m"].mean()


def test_tracks_expire_by_the_feeds_time(model, updates):
    engine = Engine(model)
    engine.answer(updates)
    assert engine.health().tracks > 1
    one = updates[track_ids(updates) == track_ids(updates)[-1]][-5:]
    one["time"] += 600
    engine.answer(one)
    assert engine.health().tracks == 1
