"""Matching tracks to truth."""

import numpy as np
import pytest

from trackalt_analysis.matching.match import Dropped, match, track_numbers
from trackalt_analysis.simulator import Scenario, simulate
from trackalt_analysis.truth import TRUTH, Truth
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import blank_updates, track_ids

START = 1_700_000_000.0
DEG_PER_M = 1 / 111_195
LOGGED = np.arange(0.0, 601.0, 4.0)
SEEN = np.arange(1.0, 600.0, 3.0)


def aircraft(number=0, time=LOGGED, north_m=0.0, alt_m=1000.0, speed_mps=100.0):
    """Eastbound along the equator."""
    points = np.zeros(len(time), TRUTH)
    points["time"], points["aircraft"], points["alt_m"] = START + time, number, alt_m
    points["lat_deg"], points["lon_deg"] = north_m * DEG_PER_M, speed_mps * time * DEG_PER_M
    return points


def track(name="a", time=SEEN, north_m=0.0, speed_mps=100.0, sigma_m=60.0):
    noise_m = np.random.default_rng(list(name.encode())).normal(0, sigma_m, (2, len(time)))
    updates = blank_updates(len(time))
    track_ids(updates)[:] = name
    updates["time"], updates["alt_m"] = START + time, 900.0
    updates["lat_deg"], updates["lon_deg"] = (noise_m + np.broadcast_arrays(north_m, speed_mps * time)) * DEG_PER_M
    return updates


def log(*flights):
    return Truth(np.concatenate(flights), [str(number) for number in range(len(flights))])


def feed(*tracks):
    updates = np.concatenate(tracks)
    return updates[np.argsort(updates["time"], kind="stable")]


@pytest.mark.parametrize("centre", [(61.5, 23.8), (-40.0, 179.9)])
def test_simulated_site_is_matched_to_the_right_flights(centre):
    site = simulate(Scenario(hours=1, flights_per_hour=80, unusual_share=0.4, centre=centre))
    found = match(site.updates, site.truth)
    kept = found.flight >= 0
    assert kept.mean() > 0.78
    assert np.abs(found.true_alt_m - site.true_alt_m)[kept].max() < 30
    assert len(set(zip(found.flight[kept], site.flight[kept], strict=True))) == found.flights
    assert list(dict.fromkeys(found.flight[kept])) == list(range(found.flights))
    assert found.matched + sum(found.dropped.values()) == len(site.updates)
    assert f"{found.matched:,} of {len(site.updates):,}" in found.summary()


@pytest.mark.parametrize("sigma_m", [0, 3, 30, 100, 600])
def test_gate_follows_the_trackers_error(sigma_m):
    found = match(track(sigma_m=sigma_m), log(aircraft()))
    assert found.matched == len(SEEN)
    assert found.gate_m < 50 + 8 * sigma_m


def test_altitude_does_not_choose_the_aircraft():
    found = match(track(), log(aircraft(0, alt_m=9000.0), aircraft(1, north_m=1500.0, alt_m=900.0)))
    assert found.true_alt_m == pytest.approx(9000)


def test_drone_is_found_among_ten_times_as_many_birds():
    random = np.random.default_rng(0)
    birds = [
        track(f"bird{i}", random.uniform(0, 595) + np.arange(3.0), random.uniform(-900, 900), random.uniform(-2, 6), 10)
        for i in range(700)
    ]
    updates = feed(track("drone", speed_mps=2, sigma_m=12), *birds)
    found = match(updates, log(aircraft(speed_mps=2)))
    drone = track_ids(updates) == b"drone"
    assert (found.flight[drone] == 0).mean() > 0.9
    assert (found.flight[~drone] == 0).sum() < 10


def test_track_that_changes_target_keeps_the_right_part_of_each():
    updates = track(north_m=np.where(SEEN < 300, 0.0, 2000.0))
    found = match(updates, log(aircraft(0), aircraft(1, north_m=2000.0, alt_m=5000.0)))
    kept = found.flight >= 0
    assert kept.mean() > 0.9
    assert found.true_alt_m[kept] == pytest.approx(np.where(SEEN < 300, 1000, 5000)[kept])


def test_stretch_with_two_aircraft_equally_close_is_dropped():
    found = match(track(), log(aircraft(0), aircraft(1, LOGGED[LOGGED > 300], 30.0, 1300.0)))
    assert (found.flight[SEEN < 300] == 0).all() and (found.flight[SEEN > 305] == -1).all()
    assert found.dropped[Dropped.TWO_AIRCRAFT] > 90


def test_two_tracks_equally_close_to_one_aircraft_are_dropped():
    updates = feed(track("a"), track("b", SEEN[SEEN > 300] + 1, 20.0))
    found = match(updates, log(aircraft()))
    assert (found.flight[updates["time"] < START + 300] == 0).all()
    assert found.dropped[Dropped.TWO_TRACKS] > 190


def test_unlogged_aircraft_that_crosses_a_flight_is_not_matched():
    updates = feed(track("a", SEEN[SEEN < 200]), track("b", north_m=10 * (SEEN - 400)))
    found = match(updates, log(aircraft()))
    assert (found.flight[track_ids(updates) == b"b"] == -1).all()
    assert found.dropped[Dropped.PASSING] > 0


@pytest.mark.parametrize("rows", [[0], [70], [70, 71], [150]])
def test_spikes_in_a_climb_are_dropped(rows):
    points = aircraft(alt_m=1000 + 15 * LOGGED)
    points["alt_m"][rows] += 120
    found = match(track(), log(points))
    assert found.counts.truth_spikes == len(rows)
    assert np.nanmax(np.abs(found.true_alt_m - (1000 + 15 * SEEN))) < 0.1


def test_hard_manoeuvres_are_kept_and_interpolated_closely():
    found = match(track(), log(aircraft(alt_m=2000 + 300 * np.sin(LOGGED / 10))))
    assert found.counts.truth_spikes == 0
    assert np.abs(found.true_alt_m - 2000 - 300 * np.sin(SEEN / 10))[2:-2].max() < 1


def test_long_gap_in_the_truth_is_not_bridged():
    found = match(track(), log(aircraft(time=LOGGED[(LOGGED <= 200) | (LOGGED >= 260)])))
    assert (np.isnan(found.true_alt_m) == ((SEEN > 200) & (SEEN < 260))).all()
    assert found.flights == 1


def test_one_aircraft_twice_is_two_flights():
    time = np.concatenate([LOGGED, LOGGED + 5000])
    assert match(track(time=np.concatenate([SEEN, SEEN + 5000])), log(aircraft(time=time))).flights == 2


def test_shuffled_and_repeated_truth_gives_the_same_result():
    points = aircraft(alt_m=1000 + LOGGED)
    untidy = np.random.default_rng(0).permutation(np.concatenate([points, points]))
    assert (match(track(), log(untidy)).true_alt_m == match(track(), log(points)).true_alt_m).all()


@pytest.fixture(scope="module")
def day():
    return simulate(Scenario(seed=5, hours=0.5))


def changed(truth, **columns):
    points = truth.points.copy()
    for name, values in columns.items():
        points[name] = values
    return Truth(points, truth.aircraft_ids)


@pytest.mark.parametrize("ahead_s", [0, 0.8, 7, -18, 59])
def test_a_clock_offset_is_found_applied_and_reported(day, ahead_s):
    matching = match(day.updates, changed(day.truth, time=day.truth.points["time"] + ahead_s))
    assert matching.truth_ahead_s == pytest.approx(ahead_s, abs=0.11)
    assert matching.matched > 0.7 * len(day.updates)
    assert np.nanstd(matching.true_alt_m - day.true_alt_m) < 10
    assert ("truth's clock" in matching.summary()) == bool(ahead_s)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda p: {"time": p["time"] + 7200}, "2 h earlier"),
        (lambda p: {"time": p["time"] - 5.5 * 3600}, "5.5 h later"),
        (lambda p: {"lat_deg": p["lon_deg"], "lon_deg": p["lat_deg"]}, "swapped"),
        (lambda p: {"lat_deg": np.radians(p["lat_deg"]), "lon_deg": np.radians(p["lon_deg"])}, "radians"),
        (lambda p: {"alt_m": p["alt_m"] / 0.3048}, "truth .* feet"),
    ],
)
def test_a_slip_in_zone_place_or_units_is_named(day, change, cause):
    with pytest.raises(InputError, match=cause):
        match(day.updates, changed(day.truth, **change(day.truth.points)))


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (aircraft(time=LOGGED + 1000), "2023-11-14T22:13:21Z.*do not overlap"),
        (aircraft(north_m=300_000.0), "300.0 km.*latitude 2.70°"),
        (aircraft(time=LOGGED[::30] + 0.5), "a point at least every"),
        (aircraft(alt_m=np.nan), "no point"),
        (np.concatenate([aircraft(0), aircraft(1)]), "two aircraft"),
    ],
)
def test_truth_that_matches_nothing_is_refused_with_the_cause(points, cause):
    with pytest.raises(InputError, match=cause):
        match(track(), log(points))


def test_no_updates_are_refused():
    with pytest.raises(InputError, match="no track updates"):
        match(blank_updates(0), log(aircraft()))


def test_reused_track_id_gets_a_new_number():
    updates = feed(track("a", np.array([0.0, 60.0, 121.0])), track("b", np.array([1.0, 61.0])))
    assert list(track_numbers(updates)) == [0, 1, 0, 1, 2]


EACH_SECOND = np.arange(0.0, 601.0)
PATHS_M = {
    "hovers": np.zeros(601, complex),
    "comes, hovers and leaves": np.interp(EACH_SECOND, [0, 100, 400, 600], [-1500, 0, 0, 3000]) + 0j,
    "hovers and leaves": np.interp(EACH_SECOND, [0, 400, 600], [0, 0, 3000]) + 0j,
    "circles": 80 * np.exp(1j * EACH_SECOND / 8),
    "passes to and fro": 1000 * np.sin(EACH_SECOND / 40) + 0j,
}


def drone(path_m):
    """Paths are east + i·north."""
    points = aircraft(time=EACH_SECOND, north_m=path_m.imag, alt_m=300.0)
    points["lon_deg"] = path_m.real * DEG_PER_M
    return points


def seen(name, time, path_m, alt_m, sigma_m):
    updates = track(name, time, speed_mps=0, sigma_m=sigma_m)
    updates["lat_deg"] += np.imag(path_m) * DEG_PER_M
    updates["lon_deg"] += np.real(path_m) * DEG_PER_M
    updates["alt_m"] = alt_m
    return updates


def masts(alt_m, count=8):
    places_m = [8 + 5j, *np.random.default_rng(0).normal(0, 80, (count - 1, 2)) @ [1, 1j]]
    return [seen(f"mast{number}", EACH_SECOND[:-1] + 0.3, at_m, alt_m, 3) for number, at_m in enumerate(places_m)]


def shares_matched(updates, found):
    """Of the drone's updates, and of all others."""
    own = track_ids(updates) == b"drone"
    return (found.flight[own] >= 0).mean(), (found.flight[~own] >= 0).mean()


@pytest.mark.parametrize("path", PATHS_M)
@pytest.mark.parametrize("brief", [False, True])
def test_clutter_below_a_drone_is_left_out_even_where_it_is_nearer(path, brief):
    flickers = [seen(f"flicker{at}", at + np.arange(6.3), 8 + 5j, 20, 3) for at in range(0, 590, 10)]
    updates = feed(seen("drone", EACH_SECOND, PATHS_M[path], 290, 12), *(flickers if brief else masts(20)))
    own, others = shares_matched(updates, match(updates, log(drone(PATHS_M[path]))))
    assert own > 0.95 and others == 0


@pytest.mark.parametrize("path", ["comes, hovers and leaves", "circles", "passes to and fro"])
def test_motion_picks_the_drone_when_the_clutter_has_the_truer_height(path):
    updates = feed(seen("drone", EACH_SECOND, PATHS_M[path], 220, 12), *masts(300))
    found = match(updates, log(drone(PATHS_M[path])))
    own, others = shares_matched(updates, found)
    assert own > 0.95 and others == 0
    assert found.dropped[Dropped.MOVES_OTHERWISE] > 0


@pytest.mark.parametrize(("updates_each", "speed_mps"), [(3, 0), (30, 10)], ids=["flickers", "birds"])
def test_short_tracks_under_a_low_drone_are_left_out_and_do_not_widen_the_gate(updates_each, speed_mps):
    random, path_m, age_s = np.random.default_rng(0), 400 * np.exp(1j * EACH_SECOND / 30), np.arange(updates_each) / 2
    others = []
    for at in range(0, 580, 4):
        start_m, heading = path_m[at] + random.normal(0, 25, 2) @ [1, 1j], np.exp(1j * random.uniform(0, 7))
        others.append(seen(f"other{at}", at + age_s, start_m + speed_mps * heading * age_s, 260, 3))
    updates = feed(seen("drone", EACH_SECOND[:200], path_m[:200], random.normal(295, 5, 200), 5), *others)
    found = match(updates, log(drone(path_m)))
    own, others = shares_matched(updates, found)
    assert own > 0.95 and others == 0
    assert found.gate_m < 60


def test_short_tracks_at_the_drones_own_height_are_kept():
    random, path_m = np.random.default_rng(0), 400 * np.exp(1j * EACH_SECOND / 30)
    rows = [np.arange(200), *(np.array([at]) for at in range(220, 580, 20))]
    updates = feed(
        *(seen(f"t{own[0]}", EACH_SECOND[own], path_m[own], random.normal(295, 5, len(own)), 5) for own in rows)
    )
    assert match(updates, log(drone(path_m))).matched == len(updates)


@pytest.mark.parametrize(("later_s", "north_m"), [(0, 1000), (0.3, 80)])
def test_two_aircraft_under_one_id_are_named_as_the_cause(later_s, north_m):
    both = feed(aircraft(time=EACH_SECOND, speed_mps=10), aircraft(0, EACH_SECOND + later_s, north_m, speed_mps=10))
    with pytest.raises(InputError, match="several aircraft share one id"):
        match(track(speed_mps=10, sigma_m=5), log(both))


def test_clutter_does_not_hide_a_clock_offset():
    path_m = PATHS_M["comes, hovers and leaves"]
    updates = feed(seen("drone", EACH_SECOND - 7, path_m, 290, 12), *masts(20, 12))
    assert match(updates, log(drone(path_m))).truth_ahead_s == pytest.approx(7, abs=0.3)


def test_clutter_alone_is_refused_as_clutter():
    with pytest.raises(InputError, match="do not move with it"):
        match(feed(*masts(20, 1)), log(drone(PATHS_M["comes, hovers and leaves"])))


def test_a_hover_is_kept_when_the_tracker_loses_the_drone_as_it_leaves():
    path_m = PATHS_M["hovers and leaves"]
    updates = feed(seen("lost", EACH_SECOND[:430], 0j, 290, 8), seen("again", EACH_SECOND[450:], path_m[450:], 290, 8))
    assert (match(updates, log(drone(path_m))).flight[:395] == 0).all()


def test_a_match_that_only_hovers_says_that_it_may_be_clutter():
    found = match(seen("drone", EACH_SECOND, 0j, 290, 8), log(drone(PATHS_M["hovers"])))
    assert found.matched == len(EACH_SECOND)
    assert "clutter" in found.summary()
    assert "clutter" not in match(track(), log(aircraft())).summary()


def test_made_up_updates_are_neither_matched_nor_rivals():
    copy = track("test", SEEN + 1)
    copy["made_up"] = True
    updates = feed(track(), copy)
    found = match(updates, log(aircraft()))
    assert ((found.flight >= 0) == ~updates["made_up"]).all()
    assert found.dropped[Dropped.MADE_UP] == len(copy)
    with pytest.raises(InputError, match="simulated or a test"):
        match(copy, log(aircraft()))


def test_many_targets_under_one_id_are_named_as_the_cause(day):
    path_m = PATHS_M["circles"]
    drones = feed(seen("drone", EACH_SECOND, path_m, 290, 5), seen("mast", EACH_SECOND + 0.3, 400j, 20, 3))
    for updates, truth in ((day.updates.copy(), day.truth), (drones, log(drone(path_m)))):
        track_ids(updates)[:] = "radar"
        with pytest.raises(InputError, match=r"share one track id.*'radar'"):
            match(updates, truth)


@pytest.mark.parametrize(("climb_m", "datum_m"), [(0, 0), (80, 0), (80, 300)])
def test_a_low_drone_in_feet_is_refused_despite_the_trackers_error(climb_m, datum_m):
    path_m, alt_m = PATHS_M["circles"], 40 + climb_m * EACH_SECOND / 600
    points = drone(path_m)
    points["alt_m"] = alt_m / 0.3048
    noise_m = np.random.default_rng(0).normal(-3, 10, len(alt_m))
    with pytest.raises(InputError, match=r"truth .* feet"):
        match(seen("drone", EACH_SECOND, path_m, datum_m + alt_m + noise_m, 5), log(points))


def test_a_datum_that_happens_to_triple_the_heights_is_not_taken_for_feet():
    path_m, alt_m = PATHS_M["circles"], 20 + EACH_SECOND / 8
    points = drone(path_m)
    points["alt_m"] = alt_m + 130
    assert match(seen("drone", EACH_SECOND, path_m, alt_m, 5), log(points)).matched == len(alt_m)
