"""Name truth that stands apart in bias or scale, with the likely cause, and decide whether training can go on."""

import logging
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trackalt_analysis.by_track import Ints, Mask, day_numbers, grouped, track_numbers
from trackalt_analysis.matching.match import Matching
from trackalt_analysis.matching.mismatch import in_feet
from trackalt_analysis.screening.legs import Legs
from trackalt_analysis.screening.standing_apart import AGREEING_LEGS, GROSS_M, Part, standing_apart
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import Answers, Status, Updates
from trackalt_edge.model.manifest import utc_span

log = logging.getLogger("trackalt")

# Odd flights are left out without asking as long as they are no more than this share.
FEW_FLIGHTS_SHARE = 0.15
# A tracker's altitude that leaps by this much, and by so many of its usual steps, has passed to another aircraft.
SWAP_M, SWAP_STEPS = 250.0, 12.0
# Before so many updates, it is only finding the height.
SETTLING_UPDATES = 20
MOST_NAMED = 8
FEET = {
    "truth": "is 3.3 times the tracker's altitude. The likely cause is feet, in the truth.",
    "tracks": "is 0.3 times the tracker's altitude. The likely cause is feet, in the tracks.",
}
MENDS = "Mend that truth (--columns states a log's unit, and its alt_offset_m), or leave it out."


@dataclass(frozen=True)
class Finding:
    """Some truth that stands apart."""

    text: str
    part: Part
    rows: Ints  # of the updates
    gross: bool


def find_odd_truth(updates: Updates, matching: Matching, answers: Answers | None = None) -> list[Finding]:
    """Files, nights and flights against the others, and then the whole against the tracker, or answers mostly `ok`."""
    rows = np.isfinite(matching.true_alt_m - updates["alt_m"])
    if not rows.any():
        return []
    start = pd.Series(updates["time"][rows]).groupby(matching.flight[rows]).transform("min").to_numpy()
    starts = np.unique(start)
    night = np.full(len(rows), -1)
    night[rows] = day_numbers(starts)[np.searchsorted(starts, start)]
    groups = {Part.FILE: matching.log, Part.NIGHT: night, Part.FLIGHT: matching.flight}

    findings = []
    for part in (Part.FILE, Part.NIGHT):
        for finding in _in_feet(updates, matching, np.where(rows, groups[part], -1), part):
            findings.append(finding)
            rows[finding.rows] = False
    swapped = _after_a_swap(updates)
    rows &= ~swapped
    if not rows.any():
        return findings

    legs = Legs(updates, matching, rows)
    error_m, named = legs.error_m.copy(), np.zeros(len(legs.error_m), bool)
    for part, labels in groups.items():
        group = np.unique(labels[legs.first_row], return_inverse=True)[1]
        if not group.any():
            continue
        above_m, scatter_m = legs.above_others_m(error_m, group, GROSS_M)
        for number, gap in standing_apart(legs, above_m, scatter_m, group, part).items():
            own = group == number
            own_rows = legs.rows_of(own)
            # The rest of a flight, after what may have been a swap, can still speak for its truth.
            rest = own_rows[swapped[own_rows] & (part == Part.FLIGHT)]
            rest_m = np.sign(gap.offset_m) * (matching.true_alt_m[rest] - updates["alt_m"][rest])
            if named[own].all() or np.sum(rest_m < abs(gap.offset_m) / 2) > (1 - AGREEING_LEGS) * len(own_rows):
                continue
            named[own] |= gap.gross
            text = f"{_name(updates, matching, own_rows, part)} {gap.in_words('the other flights')}"
            findings.append(Finding(text, part, own_rows, gap.gross))
            error_m[own] -= gap.at_m(legs.alt_m[own])

    scatter_m, against, other_cause = legs.scatter_m(error_m), "the tracker", " Or else it is the tracker's own error."
    if answers is not None and np.mean(answers["status"][rows] == Status.OK) > 0.5:
        error_m -= legs.means(np.nan_to_num(answers["correction_m"][rows]))
        against, other_cause = "the corrected altitudes", " Or else the model does not fit this feed."
    whole = standing_apart(legs, error_m, scatter_m, np.zeros_like(legs.flight), Part.WHOLE).get(0)
    if whole and whole.gross:
        text = f"The truth as a whole {whole.in_words(against)}{other_cause}"
        # It is not called gross, since there is no telling whether the truth or the tracker is right.
        findings.append(Finding(text, Part.WHOLE, np.flatnonzero(rows), False))
    return findings


def screen_truth(updates: Updates, matching: Matching, odd_truth: str = "stop") -> tuple[Matching, list[str]]:
    """What training may learn from, and the warnings. Truth that is grossly apart is to "stop" at, "drop" or "keep"."""
    if odd_truth not in ("stop", "drop", "keep"):
        raise InputError(f"odd_truth is {odd_truth!r}. Give stop, drop or keep.")
    findings = find_odd_truth(updates, matching)
    gross = [each for each in findings if each.gross and odd_truth != "keep"]
    odd = np.zeros(len(updates), bool)
    for each in gross:
        odd[each.rows] = True
    lone = all(np.ptp(matching.flight[each.rows]) == 0 for each in gross)
    few = lone and len(gross) <= FEW_FLIGHTS_SHARE * matching.flights
    if odd_truth == "stop" and not few:
        lines = [
            "the truth does not agree with itself, and a model would learn the difference as the tracker's error.",
            *warnings_of(findings),
            f"{MENDS} To go on without it, add --odd-truth drop. If it is right, add --odd-truth keep.",
        ]
        raise InputError("\n".join(lines))
    warnings = warnings_of(findings)
    if np.count_nonzero(odd) == matching.matched:
        raise InputError("\n".join(["no truth is left to learn from.", *warnings, MENDS]))
    if gross:
        flights = len(np.unique(matching.flight[odd]))
        warnings.append(
            f"Left out as grossly apart: {flights:,} of {matching.flights:,} flights, with {odd.sum():,} updates. "
            "If their truth is right, add --odd-truth keep."
        )
    for warning in warnings:
        log.warning(warning)
    return matching.without(odd) if gross else matching, warnings


def warnings_of(findings: list[Finding]) -> list[str]:
    """The gravest first, and no more than a person would read."""
    texts = [each.text for each in sorted(findings, key=lambda each: (each.part == Part.FLIGHT, not each.gross))]
    return texts[:MOST_NAMED] + [f"{len(texts) - MOST_NAMED:,} more stand apart."] * (len(texts) > MOST_NAMED)


def _after_a_swap(updates: Updates) -> Mask:
    """Which updates follow a leap in their track's altitude, so that their error says nothing about the truth."""
    order, track, first = tracks = grouped(track_numbers(updates))
    step_m = np.nan_to_num(np.abs(np.diff(updates["alt_m"][order], prepend=0.0)))
    step_m[tracks.earlier < SETTLING_UPDATES] = 0
    usual_m = (np.bincount(track, step_m) / np.bincount(track))[track]
    leaps, swapped = np.cumsum(step_m > np.maximum(SWAP_M, SWAP_STEPS * usual_m)), np.zeros(len(updates), bool)
    swapped[order] = leaps > leaps[first]
    return swapped


def _in_feet(updates: Updates, matching: Matching, group: Ints, part: Part) -> list[Finding]:
    """Given each update's file or night, or -1. A truth file cannot be why the tracks are in feet."""
    findings = []
    for own in grouped(group, group >= 0).split():
        unit = in_feet(updates["alt_m"][own], matching.true_alt_m[own])
        if unit and (unit, part) != ("tracks", Part.FILE):
            findings.append(Finding(f"{_name(updates, matching, own, part)} {FEET[unit]}", part, own, True))
    return findings


def _name(updates: Updates, matching: Matching, rows: Ints, part: Part) -> str:
    files = [str(matching.logs[each]) for each in np.unique(matching.log[rows])] if matching.logs else []
    files = [each.encode(errors="replace").decode() for each in files]  # a model keeps them, as UTF-8
    span, source = utc_span(*updates["time"][rows[[0, -1]]]), f" in {files[0]}" if len(files) == 1 else ""
    if part == Part.FLIGHT:
        return f"The truth of aircraft {matching.aircraft_ids[matching.aircraft[rows[0]]]!r}{source}, {span},"
    return f"The truth{source}" if part == Part.FILE else f"The truth of the night or day {span}{source}"
