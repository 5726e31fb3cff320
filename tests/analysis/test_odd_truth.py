"""Truth that stands apart in bias or scale."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

from trackalt_analysis.matching.match import Dropped, match
from trackalt_analysis.screening.odd_truth import screen_truth
from trackalt_analysis.simulator import Scenario, simulate
from trackalt_analysis.simulator.mishaps import MISHAPS
from trackalt_analysis.truth import TRUTH, Truth
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import blank_updates, track_ids

DAYS = [Scenario(seed=0, day=day, hours=1) for day in range(3)]


def matched(simulations):
    """With a truth file for each."""
    logs, ids = [each.truth.points.copy() for each in simulations], []
    for number, (points, each) in enumerate(zip(logs, simulations, strict=True)):
        points["aircraft"] += len(ids)
        points["log"] = number
        ids += each.truth.aircraft_ids
    updates = np.concatenate([each.updates for each in simulations])
    paths = [Path(f"night{number}.csv") for number in range(len(logs))]
    return updates, match(updates, Truth(np.concatenate(logs), ids, logs=paths))


@pytest.fixture(scope="module")
def days():
    return [simulate(each) for each in DAYS]


@pytest.fixture(scope="module")
def week(days):
    return matched(days)


def changed(week, change):
    updates, matching = week
    return updates, dataclasses.replace(matching, true_alt_m=change(matching.true_alt_m, matching))


@pytest.mark.parametrize("mishap", ["onset", "weather", "repair", "swap", "dive"])
def test_weather_and_mishaps_are_not_blamed_on_the_truth(days, mishap):
    updates, matching = matched([*days[:2], MISHAPS[mishap](DAYS[2])[0]])
    kept, warnings = screen_truth(updates, matching)
    assert (kept.matched, warnings) == (matching.matched, [])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda alt_m: alt_m + 100, r"lies (9|10)\d m above .* another datum"),
        (lambda alt_m: alt_m - 250, r"lies 2\d\d m below .* take-off"),
        (lambda alt_m: 0.97 * alt_m + 200, r"lies .* [23]\.\d% too small .* pressure altitude"),
        (lambda alt_m: alt_m / 0.3048, "is 3.3 times .* feet"),
    ],
)
def test_a_file_that_is_grossly_apart_stops_training_with_its_name_the_cause_and_ways_on(week, change, cause):
    updates, matching = changed(week, lambda alt_m, m: np.where(m.log == 1, change(alt_m), alt_m))
    with pytest.raises(InputError, match=rf"\nThe truth in night1.csv {cause}.*\nMend .*--odd-truth drop"):
        screen_truth(updates, matching)
    dropped, warnings = screen_truth(updates, matching, "drop")
    assert ((dropped.flight >= 0) == np.isin(matching.log, [0, 2])).all()
    assert "Left out" in warnings[-1]
    kept, (warning,) = screen_truth(updates, matching, "keep")
    assert kept.matched == matching.matched and "night1.csv" in warning


@pytest.mark.parametrize("offsets_m", [(-80, 30, 100), (-50, 0, 50)])
def test_nights_of_one_file_are_named_by_their_dates(week, offsets_m):
    updates, matching = changed(week, lambda alt_m, m: alt_m + np.array(offsets_m)[m.log])
    with pytest.raises(InputError, match=r"night or day 2026-03-01 .* below"):
        screen_truth(updates, dataclasses.replace(matching, log=np.minimum(matching.log, 0)))


def test_a_night_with_the_tracks_in_feet_is_blamed_on_the_tracks(days):
    with pytest.raises(InputError, match="feet, in the tracks"):
        screen_truth(*matched([*days[:2], MISHAPS["feet"](DAYS[2])[0]]))


def test_one_odd_flight_among_many_is_named_and_left_out(week):
    updates, matching = week
    odd = matching.flight == np.bincount(matching.flight + 1)[1:].argmax()
    kept, (warning, _) = screen_truth(*changed(week, lambda alt_m, _: alt_m + 600 * odd))
    assert matching.aircraft_ids[matching.aircraft[odd][0]] in warning
    assert (kept.flights, kept.dropped[Dropped.ODD_FLIGHT]) == (matching.flights - 1, odd.sum())
    assert np.isnan(kept.true_alt_m[odd]).all()
    assert kept.matched + sum(kept.dropped.values()) == len(updates)


@pytest.mark.parametrize(
    ("change", "cause"), [(lambda alt_m, _: 0.98 * alt_m, "pressure"), (lambda alt_m, _: alt_m + 200, "datum")]
)
def test_truth_that_is_off_throughout_is_named_and_kept(week, change, cause):
    kept, (warning,) = screen_truth(*changed(week, change))
    assert warning.startswith("The truth as a whole") and cause in warning
    assert kept.matched == week[1].matched


def sorties(offsets_m, seconds):
    """A drone that circles, with a log for each sortie."""
    sortie = np.repeat(np.arange(len(seconds)), seconds)
    points, updates = np.zeros(len(sortie), TRUTH), blank_updates(len(sortie))
    updates["time"] = points["time"] = time = 1.7e9 + np.arange(len(sortie)) + 1000 * sortie
    noise = np.random.default_rng(0).normal(size=(3, len(time)))
    points["lat_deg"], points["lon_deg"], points["log"] = 0.003 * np.sin(time / 30), 0.003 * np.cos(time / 30), sortie
    updates["lat_deg"], updates["lon_deg"] = [points["lat_deg"], points["lon_deg"]] + 5e-5 * noise[:2]
    alt_m = 300 + 40 * np.sin(time / 70)
    updates["alt_m"], points["alt_m"] = alt_m + 15 * noise[2], alt_m + np.array(offsets_m)[sortie]
    track_ids(updates)[:] = "1"
    return updates, match(updates, Truth(points, ["drone"], logs=[Path(f"{n}.gpx") for n in range(len(seconds))]))


def test_a_low_sortie_in_feet_stops_training_though_it_is_only_sixty_metres_off():
    updates, matching = sorties([0, 0, 0], [300, 300, 300])
    updates["alt_m"] += 26 - matching.true_alt_m
    in_feet = dataclasses.replace(matching, true_alt_m=np.where(matching.log == 2, 26 / 0.3048, 26))
    with pytest.raises(InputError, match=r"2.gpx.*feet"):
        screen_truth(updates, in_feet)


def test_sorties_that_differ_by_thirty_metres_train():
    updates, matching = sorties([0, -30, -10], [300, 300, 300])
    assert screen_truth(updates, matching)[0].flights == 3


@pytest.mark.parametrize("seconds", [(300, 300), (200, 2000, 200), (300, 300, 300, 300, 300)])
def test_one_of_a_few_sorties_in_another_datum_is_the_one_named_however_long_it_is(seconds):
    updates, matching = sorties([120 * (number == 1) for number in range(len(seconds))], seconds)
    with pytest.raises(InputError, match=r"error.\nThe truth of aircraft 'drone' in 1.gpx.* 1[12]\d m above.*\nMend"):
        screen_truth(updates, matching)
