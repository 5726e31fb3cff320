"""Match a recording that is too long for memory: all of it piece by piece, or a sample of stretches to learn from."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NoReturn

import numpy as np

from trackalt_analysis import progress
from trackalt_analysis.by_track import Ints
from trackalt_analysis.matching.clock_offset import ZONE_SHIFTS_S
from trackalt_analysis.matching.flight_paths import FlightPaths
from trackalt_analysis.matching.match import Dropped, Matching, NothingMatches, match, unmatched
from trackalt_analysis.matching.mismatch import other_time_zone
from trackalt_analysis.readers.gathering import gathered
from trackalt_analysis.readers.labelled import TRUTH_MINUTES, Labelled
from trackalt_analysis.spool import MINUTE_S, around, minutes_of
from trackalt_analysis.truth import Truth
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import UPDATE, Updates
from trackalt_edge.matching_rule import USUAL_MISS_M
from trackalt_edge.model.manifest import utc_span

log = logging.getLogger("trackalt")

# The most updates and truth points that are matched at once, and that are learnt from.
PIECE = 400_000, 1_200_000
SAMPLE = 1_000_000, 6_000_000
# A piece is matched with this many minutes on either side, so that a cut does not make a track look short.
MARGIN_MINUTES = 3
# A sample has this many stretches. At a busy site each is half an hour, in which live calibration settles.
EVEN_STRETCHES, RARE_STRETCHES = 26, 6
# Steps of this share never fall into the rhythm of the day.
GOLDEN_SHARE = (5**0.5 - 1) / 2
# Traffic is of one kind within a cell of the map, or within a band of each of height, speed and climb, or by its radar.
CELLS_PER_SPREAD, BAND_RATIO = 4, 1.6
# Fewer updates of a kind than this, in one stretch, may be clutter.
LEAST_OF_A_KIND = 30


def pieces_of(labelled: Labelled) -> list[Ints]:
    """The minutes of each."""
    minutes = labelled.tracks.minutes
    return [minutes] if labelled.fits(*PIECE) else labelled.stretches(minutes, *PIECE)


def matched_pieces(labelled: Labelled, pieces: list[Ints], warnings: list[str]) -> Iterator[Matching]:
    """Each has its own gate, clock offset and flight numbers. One that is refused is named in `warnings`.

    If the truth is at fault in most, the recording is refused, as a short one would be.
    """
    refusals: list[InputError] = []
    scored = 0
    for minutes in progress.each_of("Matching", pieces):
        if labelled.fits(*PIECE):
            yield match(labelled.updates(), labelled.truth.during())
            return
        updates = labelled.updates(around(minutes, MARGIN_MINUTES))
        truth = labelled.truth.during(around(minutes, MARGIN_MINUTES + TRUTH_MINUTES))
        own = slice(*np.searchsorted(minutes_of(updates), (minutes[0], minutes[-1] + 1)))
        matching = unmatched(len(updates), truth, Dropped.NO_TRUTH)
        try:
            matching = match(updates, truth) if len(truth.points) else matching
        except InputError as refusal:
            refusals.append(refusal.with_traceback(None))
            matching = unmatched(len(updates), truth, Dropped.REFUSED)
            warnings.append(f"Nothing is scored from {utc_span(*updates['time'][own][[0, -1]])}, since {refusal}")
        spikes = matching.spike_times
        matching = replace(matching.among(own), spike_times=spikes[np.isin(spikes // MINUTE_S, minutes)])
        scored += bool(matching.matched)
        del updates, truth
        yield matching
    faults = [refusal for refusal in refusals if not isinstance(refusal, NothingMatches)]
    if not scored or len(faults) > scored:
        _refuse(labelled, next(iter(faults + refusals), None))


def sample_of(labelled: Labelled) -> tuple[Updates, Truth, Matching, str]:
    """What to learn from, matched, and a sentence on what that leaves out, if anything.

    It is whole stretches of time, since live calibration and the atmosphere need all the traffic of a moment.
    """
    updates_at = truth_at = None
    if not labelled.fits(*SAMPLE):
        if not len(heard := labelled.minutes_with_truth()):
            _refuse(labelled, None)
        count = EVEN_STRETCHES + RARE_STRETCHES
        stretches = labelled.stretches(heard, SAMPLE[0] / count, SAMPLE[1] / count)
        updates_at = np.concatenate(stretches if len(stretches) <= count else _chosen(labelled, stretches))
        truth_at = around(updates_at, TRUTH_MINUTES)
    with progress.step("Matching"):
        updates, truth = labelled.updates(updates_at), labelled.truth.during(truth_at)
        left_out = "" if updates_at is None else _left_out(labelled, len(updates), len(stretches) > count)
        if left_out:
            log.info(left_out)
        try:
            return updates, truth, match(updates, truth), left_out
        except NothingMatches as refusal:
            if updates_at is None:
                raise
            _refuse(labelled, refusal)


def _left_out(labelled: Labelled, count: int, is_sampled: bool) -> str:
    if count == len(labelled.tracks):
        return ""
    taken = f"Training takes {count:,} of the {len(labelled.tracks):,} updates"
    if not is_sampled:
        return f"{taken}. The others are from minutes with no truth."
    return (
        f"{taken}: {EVEN_STRETCHES} stretches spread over all the time that has truth, and {RARE_STRETCHES} more with "
        "traffic that those lack. The others are neither learnt from nor checked for odd truth."
    )


def _chosen(labelled: Labelled, stretches: list[Ints]) -> list[Ints]:
    """One from each equal part of the recording, and then each that adds the most kinds of traffic."""
    parts = np.array_split(np.arange(len(stretches)), EVEN_STRETCHES)
    chosen = {int(part[int(number * GOLDEN_SHARE % 1 * len(part))]) for number, part in enumerate(parts)}
    some = gathered((chunk[::64].copy() for at in chosen for chunk in labelled.tracks.chunks(stretches[at])), UPDATE)
    cell_deg = max(float(np.subtract(*np.quantile(some["lat_deg"], (0.84, 0.16)))) / 2 / CELLS_PER_SPREAD, 1e-3)
    kinds = [
        _kinds(gathered(labelled.tracks.chunks(minutes), UPDATE), cell_deg)
        for minutes in progress.each_of("Choosing stretches", stretches)
    ]
    # There are few radars and many cells, so a new radar counts for more.
    sorts = Counter(kind.imag for kind in set().union(*kinds))
    seen = set().union(*(kinds[at] for at in chosen))
    for _ in range(RARE_STRETCHES):
        news = {at: math.fsum(1 / sorts[kind.imag] for kind in own - seen) for at, own in enumerate(kinds)}
        chosen.add(best := max(sorted(news.keys() - chosen), key=news.__getitem__))
        seen |= kinds[best]
    return [stretches[at] for at in sorted(chosen)]


def _kinds(updates: Updates, cell_deg: float) -> set[complex]:
    """Each is a number, whose imaginary part says what it goes by."""

    def band(values: np.ndarray, unit: float) -> np.ndarray:
        return np.asarray(np.round(np.arcsinh(np.nan_to_num(values) / unit) / np.log(BAND_RATIO)))

    speed_mps = np.hypot(updates["v_east_mps"], updates["v_north_mps"])
    motion = band(updates["alt_m"], 100.0) + 1e3 * band(speed_mps, 10.0) + 1e6 * band(updates["v_up_mps"], 10.0)
    north, east = updates["lat_deg"], updates["lon_deg"] * np.cos(np.radians(np.round(updates["lat_deg"], -1)))
    place = np.floor(north / cell_deg) + 1e6 * np.floor(east / cell_deg)
    kinds: set[complex] = set()
    for by, codes in enumerate((motion, place, np.nan_to_num(updates["radar_id"]))):
        found, counts = np.unique(codes, return_counts=True)
        kinds.update((found[counts >= LEAST_OF_A_KIND] + 1j * by).tolist())
    return kinds


def _refuse(labelled: Labelled, refusal: InputError | None) -> NoReturn:
    """A part cannot show that its truth lies hours away, so look there before giving its own reason."""
    tracks, points = labelled.tracks, labelled.truth.points
    if not refusal or isinstance(refusal, NothingMatches):
        minute = int(tracks.middle_time / MINUTE_S)
        truth = labelled.truth.during(around(minute + (ZONE_SHIFTS_S / MINUTE_S).astype(np.int64), 1))
        updates = labelled.updates(np.array([minute]))
        if len(truth.points) and (zone := other_time_zone(updates, FlightPaths(truth.points), USUAL_MISS_M[1])):
            raise NothingMatches(f"no track matches the truth. {zone}")
    ours, theirs = (utc_span(each.first_time, each.last_time) for each in (tracks, points))
    raise refusal or NothingMatches(
        f"no track matches the truth. The tracks run from {ours} and the truth from {theirs}, and they share no "
        "minute. Give truth for the same hours, and check both time zones."
    )
