"""Name truth that stands apart in bias or scale, with the likely cause, and decide whether training can go on."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

import numpy as np

from trackalt_analysis.legs import Legs
from trackalt_analysis.matching import Matching
from trackalt_analysis.mismatch import in_feet
from trackalt_analysis.runs import Ints, Mask, day_numbers
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import Answers, Floats, Status, Updates
from trackalt_edge.manifest import utc_span

log = logging.getLogger("trackalt")

# Where a tracker is most precise, weather moves it by less than the first figure, and a drone's sorties differ by less
# than the second. Sea level lies up to the third from the ellipsoid.
NOTICED_M, GROSS_M, GEOID_M = 35.0, 65.0, 110.0
# Air 3 °C off the standard changes pressure altitude by this share. It takes this span of heights to measure.
NOTICED_SCALE, SCALE_SPAN_M = 0.01, 1000.0
# Of a file's or a night's flights, this share must lie more than halfway to its offset: else it is one odd flight.
AGREEING_FLIGHTS = 0.6
# A radar's error changes along a flight, and a datum does not. So this share of its legs must be clearly off.
AGREEING_LEGS, CLEAR_SIGMAS, LEAST_LEGS = 0.9, 2.0, 2
# Odd flights are left out without asking as long as they are no more than this share.
FEW_FLIGHTS_SHARE = 0.15
MOST_NAMED = 8
FEET = "is 3.3 times the tracker's altitude. The likely cause is feet, in the truth."
MENDS = "Mend that truth (--columns states a log's unit, and its alt_offset_m), or leave it out."


class Part(Enum):
    FILE, NIGHT, FLIGHT, WHOLE = range(4)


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
    findings = list(_files_in_feet(updates, matching, rows))
    for each in findings:
        rows[each.rows] = False
    if not rows.any():
        return findings
    legs = Legs(updates, matching, rows)
    start = updates["time"][legs.first_row[np.unique(legs.flight, return_index=True)[1]]]
    night = day_numbers(np.sort(start))[np.argsort(np.argsort(start))][legs.flight]
    file = np.unique(matching.log[legs.first_row], return_inverse=True)[1]

    error_m = legs.error_m.copy()
    for part, group in ((Part.FILE, file), (Part.NIGHT, night), (Part.FLIGHT, legs.flight)):
        if not group.any():
            continue
        above_m, scatter_m = legs.above_others_m(error_m, group, GROSS_M)
        for number, gap in _apart(legs, above_m, scatter_m, group, part).items():
            own = group == number
            own_rows = legs.rows[own[legs.leg]]
            text = f"{_name(updates, matching, own_rows, part)} {_gap_in_words(updates, matching, own_rows, gap)}"
            findings.append(Finding(text, part, own_rows, gap.gross))
            error_m[own] -= gap.at_m(legs.alt_m[own])  # so that a file is not named again as a night

    scatter_m, against, other_cause = legs.scatter_m(error_m), "the tracker", ""
    if answers is not None and np.mean(answers["status"][rows] == Status.OK) > 0.5:
        error_m -= legs.means(np.nan_to_num(answers["correction_m"][rows]))
        against, other_cause = "the corrected altitudes", " Or else the model does not fit this feed."
    whole = _apart(legs, error_m, scatter_m, np.zeros_like(file), Part.WHOLE).get(0)
    if whole and whole.gross:
        text = f"The truth as a whole {whole.in_words(against)}{other_cause}"
        findings.append(Finding(text, Part.WHOLE, legs.rows, False))  # there is no telling which of the two is right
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
    if (odd_truth == "stop" and not few) or np.count_nonzero(odd) == matching.matched:
        lines = [
            "the truth does not agree with itself, and a model would learn the difference as the tracker's error.",
            *warnings_of(findings),
            f"{MENDS} To go on without it, add --odd-truth drop. If it is right, add --odd-truth keep.",
        ]
        raise InputError("\n".join(lines))
    warnings = warnings_of(findings)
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


@dataclass(frozen=True)
class _Gap:
    """A group's truth lies `offset_m` above the norm at the height `alt_m`, and gains `scale` for each metre higher."""

    offset_m: float
    alt_m: float
    scale: float
    gross: bool

    def at_m(self, alt_m: Floats) -> Floats:
        return self.offset_m + self.scale * (alt_m - self.alt_m)

    def in_words(self, against: str) -> str:
        size = f"lies {abs(self.offset_m):,.0f} m {'above' if self.offset_m > 0 else 'below'} {against}"
        if self.scale:
            return (
                f"{size} at a height of {self.alt_m:,.0f} m, and its heights are {abs(self.scale):.1%} too "
                f"{'large' if self.scale > 0 else 'small'} for that. The likely cause is pressure altitude, in the "
                "truth or in the tracks."
            )
        geoid = "sea level for the ellipsoid, " if abs(self.offset_m) < GEOID_M else ""
        return f"{size}. The likely cause is another datum: {geoid}height above take-off or pressure altitude."


def _apart(legs: Legs, above_m: Floats, scatter_m: Floats, group: Ints, part: Part) -> dict[int, _Gap]:
    """The groups that stand apart, by their numbers."""
    gaps, (low, high) = legs.gaps(above_m, scatter_m, group), legs.scales(above_m, scatter_m, group)
    toward_m, size_m = np.sign(gaps.offset_m)[group] * above_m, np.abs(gaps.offset_m)
    if part == Part.FLIGHT:
        sizes = np.bincount(group)
        agrees = (np.bincount(group, toward_m > CLEAR_SIGMAS * scatter_m) >= AGREEING_LEGS * sizes) & (
            sizes >= LEAST_LEGS
        )
        judged = agrees
    else:
        flights = np.bincount(group, legs.votes)
        judged = (flights > 1.5) | (part == Part.WHOLE)  # a file of one flight is judged as a flight
        agrees = judged & (np.bincount(group, legs.votes * (toward_m > size_m[group] / 2)) > AGREEING_FLIGHTS * flights)
    shifted = agrees & (size_m > np.maximum(gaps.doubt_m, NOTICED_M))
    gross = shifted & (size_m > GROSS_M)
    if part != Part.FLIGHT and not gross.any():  # two on either side of the norm may be grossly apart from each other
        ends = [np.where(agrees, side * gaps.offset_m - gaps.doubt_m, -np.inf).argmax() for side in (1, -1)]
        width_m = np.ptp(gaps.offset_m[ends])
        if agrees[ends].all() and width_m > max(GROSS_M, gaps.doubt_m[ends].sum()):
            shifted[ends] = gross[ends] = True

    rise_m, span_m = high.offset_m - low.offset_m, high.alt_m - low.alt_m
    least_m = np.maximum(np.maximum(np.hypot(low.doubt_m, high.doubt_m), NOTICED_SCALE * span_m), GROSS_M)
    scaled = judged & (span_m > SCALE_SPAN_M) & (np.abs(rise_m) > least_m)
    return {
        number: _Gap(high.offset_m[number], high.alt_m[number], rise_m[number] / span_m[number], True)
        if scaled[number]
        else _Gap(gaps.offset_m[number], gaps.alt_m[number], 0.0, bool(gross[number]))
        for number in np.flatnonzero(shifted | scaled).tolist()
    }


def _files_in_feet(updates: Updates, matching: Matching, rows: Mask) -> Iterator[Finding]:
    order = np.flatnonzero(rows)[np.argsort(matching.log[rows], kind="stable")]
    for own in np.split(order, np.flatnonzero(np.diff(matching.log[order])) + 1):
        if in_feet(updates["alt_m"][own], matching.true_alt_m[own]) == "truth":
            yield Finding(f"{_name(updates, matching, own, Part.FILE)} {FEET}", Part.FILE, own, True)


def _gap_in_words(updates: Updates, matching: Matching, rows: Ints, gap: _Gap) -> str:
    unit = in_feet(updates["alt_m"][rows], matching.true_alt_m[rows]) if gap.gross else None
    if unit == "tracks":
        return f"{gap.in_words('the other flights')} Or else the tracks were in feet then."
    return FEET if unit else gap.in_words("the other flights")


def _name(updates: Updates, matching: Matching, rows: Ints, part: Part) -> str:
    files = [str(matching.logs[each]) for each in np.unique(matching.log[rows])] if matching.logs else []
    span, source = utc_span(*updates["time"][rows[[0, -1]]]), f" in {files[0]}" if len(files) == 1 else ""
    if part == Part.FLIGHT:
        return f"The truth of aircraft {matching.aircraft_ids[matching.aircraft[rows[0]]]!r}{source}, {span},"
    return f"The truth{source}" if part == Part.FILE else f"The truth of the night or day {span}{source}"
