"""Which truth flight each track update belongs to, by horizontal path and time.

Altitude never picks an aircraft, since it is what we set out to measure. It only rules out a track at an absurd height
whose motion says nothing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackalt_analysis.by_track import (
    Ints,
    Mask,
    grouped,
    in_order_of_appearance,
    moving_mean,
    run_numbers,
    track_numbers,
)
from trackalt_analysis.matching.flight_paths import FlightPaths, earth_centred_m
from trackalt_analysis.matching.mismatch import (
    refuse_other_units,
    refuse_shared_aircraft_id,
    refuse_shared_track_id,
    why_nothing_matches,
)
from trackalt_analysis.matching.motion import Motion
from trackalt_analysis.matching.pairing import couples, pair_up, ranked
from trackalt_analysis.matching.plausibility import plausible
from trackalt_analysis.truth import Truth
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import NEW_TRACK_AFTER_S, Floats, Updates
from trackalt_edge.matching_rule import BRIDGED_S, is_clear

__all__ = ["Dropped", "Matching", "match", "track_numbers"]

# A track's path must stay within the gate on average, over this many updates either way; one update may stray further.
PATH_UPDATES = 8
STRAY_GATES = 2.0
FAR_GATES = 4.0
# A track follows a flight for this many updates, or for half of those that can be compared. Less is an encounter.
FOLLOWS_UPDATES = 40


class Dropped(Enum):
    """Why an update has no true altitude."""

    NO_TRUTH = "with no truth nearby"
    MOVES_OTHERWISE = "near a flight but not moving with it"
    PASSING = "near a flight only in passing"
    ABSURD_HEIGHT = "like clutter in height or length, with no motion to tell by"
    TWO_AIRCRAFT = "about as close to two aircraft"
    TWO_TRACKS = "with another track as close to the aircraft"
    MADE_UP = "marked as simulated or a test"
    REFUSED = "in stretches that could not be matched"
    ODD_FLIGHT = "of flights that stand apart"
    UNKNOWN_AIR = "while too little was heard to know the atmosphere"
    HEARD = "of aircraft that were heard as live truth"


REASONS = list(Dropped)
KEPT = len(REASONS)
# The fields of a `Matching` that have a value for each update.
BY_UPDATE = ("true_alt_m", "flight", "miss_m", "aircraft", "log", "reason")


class NothingMatches(InputError):
    """No track follows any aircraft of the truth."""


@dataclass(frozen=True)
class MatchCounts:
    """What matching kept and dropped."""

    matched: int
    flights: int
    dropped: Mapping[Dropped, int]  # updates
    truth_spikes: int  # truth points left out
    gate_m: float
    moved: bool
    truth_ahead_s: float

    def summary(self) -> str:
        """In one line."""
        counts = [f"{count:,} {reason.value}" for reason, count in self.dropped.items() if count]
        counts += [f"{self.truth_spikes:,} truth spikes"] * bool(self.truth_spikes)
        side = "ahead of" if self.truth_ahead_s > 0 else "behind"
        clock = f" The truth's clock is {abs(self.truth_ahead_s):g} s {side} the tracker's, which is allowed for."
        still = " No matched track moves far enough to tell it from clutter: check them with `evaluate --pairs`."
        return (
            f"Matched {self.matched:,} of {self.matched + sum(self.dropped.values()):,} updates to {self.flights:,} "
            f"flight{'s' * (self.flights != 1)}, with a gate of {self.gate_m:,.0f} m. "
            f"Left out: {', '.join(counts) or 'nothing'}.{clock * bool(self.truth_ahead_s)}{still * (not self.moved)}"
        )


@dataclass(frozen=True)
class Matching:
    """The truth for each update."""

    true_alt_m: Floats  # NaN where there is none
    flight: Ints  # from 0 in order of first match; -1 where there is none
    miss_m: Floats  # the horizontal distance to it
    aircraft: Ints  # indexes `aircraft_ids`
    log: Ints  # indexes `logs`, if the truth came from files
    aircraft_ids: Sequence[str]
    logs: Sequence[Path]
    reason: NDArray[np.int8]  # indexes REASONS, or is KEPT
    spike_times: Floats  # of the truth points left out
    gate_m: float
    moved: bool  # whether any track was seen to move with its aircraft
    truth_ahead_s: float  # found from the paths, and allowed for

    @property
    def matched(self) -> int:
        """How many updates have a true altitude."""
        return int(np.count_nonzero(self.flight >= 0))

    @property
    def flights(self) -> int:
        """How many flights they belong to."""
        return int(self.flight.max()) + 1

    @property
    def dropped(self) -> dict[Dropped, int]:
        return dict(zip(REASONS, np.bincount(self.reason, minlength=KEPT).tolist(), strict=False))

    @property
    def counts(self) -> MatchCounts:
        settings = self.gate_m, self.moved, self.truth_ahead_s
        return MatchCounts(self.matched, self.flights, self.dropped, len(self.spike_times), *settings)

    def among(self, rows: Mask | slice) -> "Matching":
        """The flights keep their numbers."""
        return replace(self, **{name: getattr(self, name)[rows].copy() for name in BY_UPDATE})

    def without(self, odd: Mask, reason: Dropped = Dropped.ODD_FLIGHT) -> "Matching":
        """With no truth for these updates, which are whole flights."""
        flight, kept = np.full(len(odd), -1, np.int64), (self.flight >= 0) & ~odd
        flight[kept] = in_order_of_appearance(self.flight[kept])
        why = np.where(odd, np.int8(REASONS.index(reason)), self.reason)
        return replace(self, true_alt_m=np.where(kept, self.true_alt_m, np.nan), flight=flight, reason=why)

    def summary(self) -> str:
        return self.counts.summary()


def unmatched(count: int, truth: Truth, reason: Dropped) -> Matching:
    nothing, nobody, why = np.full(count, np.nan), np.full(count, -1), np.full(count, REASONS.index(reason), np.int8)
    return Matching(
        nothing, nobody, nothing, nobody, nobody, truth.aircraft_ids, truth.logs, why, np.zeros(0), np.nan, False, 0.0
    )


def joined_matchings(parts: Sequence[Matching]) -> Matching:
    """End to end, with the first one's settings."""
    columns: dict[str, Any] = {name: np.concatenate([getattr(each, name) for each in parts]) for name in BY_UPDATE}
    return replace(parts[0], **columns)


def match(updates: Updates, truth: Truth) -> Matching:
    """Find the true altitude of updates in time order, allowing for an offset between the two clocks."""
    paths = FlightPaths(truth.points)
    if not len(updates):
        raise InputError("there are no track updates to match. Give a recording that holds some.")
    if not len(paths.points):
        raise InputError("the truth log has no point with a time, a place and an altitude. Give one that has.")
    real = np.flatnonzero(~updates["made_up"])
    if not len(real):
        raise InputError("the tracker marks every update as simulated or a test. Give a recording of real traffic.")
    count, updates = len(updates), updates if len(real) == len(updates) else updates[real]
    place_m, track = earth_centred_m(updates), track_numbers(updates)
    refuse_shared_track_id(updates, place_m, track)
    refuse_shared_aircraft_id(truth)
    pairing = pair_up(paths, updates["time"], place_m, track)
    pairs, gate_m, ahead_s = pairing.pairs, pairing.gate_m, pairing.truth_ahead_s
    time = updates["time"] + ahead_s

    near = pairs[pairs["miss_m"] < gate_m]
    following = _following(pairs, time, gate_m)
    pairs = following[plausible(following, near, paths, time, updates["alt_m"], track)]
    best, rival_m = ranked(pairs, "path_m")
    clear = best[is_clear(pairs["path_m"][best], rival_m)]
    kept = pairs[clear[~_contested(pairs[clear], time)]]

    # An update is counted under the last test that it reached.
    reached = {
        Dropped.MOVES_OTHERWISE: near,
        Dropped.PASSING: near[near["motion"] >= Motion.UNTOLD],
        Dropped.ABSURD_HEIGHT: following[following["motion"] >= Motion.UNTOLD],
        Dropped.TWO_AIRCRAFT: pairs,
        Dropped.TWO_TRACKS: pairs[clear],
    }
    reason = np.full(count, REASONS.index(Dropped.MADE_UP), np.int8)
    reason[real] = REASONS.index(Dropped.NO_TRUTH)
    for why, passed in reached.items():
        reason[real[passed["update"]]] = REASONS.index(why)
    reason[real[kept["update"]]] = KEPT
    if not len(kept):
        cause = _why_none_kept({REASONS[each] for each in np.unique(reason)})
        cause = cause or why_nothing_matches(updates, paths, pairing.nearest_m, pairing.near_m)
        raise NothingMatches(f"no track matches the truth. {cause}")

    points = paths.point_before(kept["flight"], time[kept["update"]])
    true_m = paths.alt_m(kept["flight"], time[kept["update"]])
    refuse_other_units(updates["alt_m"][kept["update"]], true_m, points["log"], truth.logs)
    own = np.full(count, -1)  # each update's place among the kept, or else that of a blank after them
    own[real[kept["update"]]] = np.arange(len(kept))
    numbers = in_order_of_appearance(kept["flight"])
    true_alt_m, miss_m = (np.append(each, np.nan)[own] for each in (true_m, kept["miss_m"]))
    flight, aircraft, log = (np.append(each, -1)[own] for each in (numbers, points["aircraft"], points["log"]))
    return Matching(
        true_alt_m,
        flight,
        miss_m,
        aircraft,
        log,
        truth.aircraft_ids,
        truth.logs,
        reason,
        paths.spike_times,
        gate_m,
        bool((kept["motion"] == Motion.ALIKE).any()),
        ahead_s,
    )


def _why_none_kept(reasons: set[Dropped]) -> str | None:
    if reasons & {Dropped.TWO_AIRCRAFT, Dropped.TWO_TRACKS}:
        return "Each is about as close to two aircraft, or shares one with another track. Give each flight once."
    if Dropped.ABSURD_HEIGHT in reasons:
        return (
            "Those that stay near an aircraft are short, or lie far below or above it, like clutter. "
            "Give a flight that the radar follows as it moves."
        )
    if Dropped.MOVES_OTHERWISE in reasons:
        return (
            "Those that come near an aircraft do not move with it, so they are clutter or other targets. "
            "Check that the radar saw the aircraft, and check its position, its heading and both clocks."
        )
    return None


def _following(pairs: NDArray[np.void], time: Floats, gate_m: float) -> NDArray[np.void]:
    """The pairs in which the track follows the flight, judged locally so that a track may change its target."""
    couple = couples(pairs, time)
    stretch = run_numbers(couple, time[pairs["update"]], NEW_TRACK_AFTER_S)
    pairs["path_m"] = moving_mean(np.minimum(pairs["miss_m"], FAR_GATES * gate_m), stretch, PATH_UPDATES, PATH_UPDATES)
    close = (pairs["path_m"] < gate_m) & (pairs["miss_m"] < STRAY_GATES * gate_m) & (pairs["motion"] != Motion.UNLIKE)
    follows = np.bincount(couple, close) >= np.minimum(FOLLOWS_UPDATES, np.bincount(couple) / 2)
    return pairs[close & follows[couple]]


def _contested(pairs: NDArray[np.void], time: Floats) -> Mask:
    """Which pairs, in time order, share their flight with a track about as close: one may be an unlogged aircraft."""
    order, flight, _ = grouped(pairs["flight"])
    track, path_m = pairs["track"][order], pairs["path_m"][order]
    vouched = pairs["motion"][order] == Motion.ALIKE
    when = time[pairs["update"][order]]
    first, last = np.full(track.max(initial=0) + 1, np.inf), np.full(track.max(initial=0) + 1, -np.inf)
    np.minimum.at(first, track, when)
    np.maximum.at(last, track, when)
    contested = np.zeros(len(pairs), bool)
    for step in (-3, -2, -1, 1, 2, 3):
        other = np.clip(np.arange(len(pairs)) + step, 0, len(pairs) - 1)
        # A track that ended before this one began is the same aircraft under a new id, and no rival.
        alive = (first[track[other]] <= when) & (when <= last[track[other]]) & (abs(when[other] - when) < BRIDGED_S[1])
        rival = (flight[other] == flight) & (track[other] != track) & alive
        # A track that moves with the aircraft beats one that has only been near it.
        as_close = ~is_clear(path_m, path_m[other])
        contested[order] |= rival & np.where(vouched == vouched[other], as_close, vouched[other])
    return contested
