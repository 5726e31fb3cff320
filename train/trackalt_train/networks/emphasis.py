"""Which updates matter more to the CNN-LSTM's loss, and in which way."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from trackalt_analysis.by_track import Mask, moving_mean, run_bounds
from trackalt_train.examples import YOUNG_UPDATES, Examples

EMPHASIS = np.dtype(
    [
        ("weight", "f4"),  # of the whole loss; zero with no truth
        ("pull", "f4"),  # on the correction alone
        ("caution", "f4"),  # how many times more a bound costs for each metre that it falls short
        ("miss_cost", "f4"),  # what it costs that it falls short at all, in typical sigmas
    ]
)

LEVEL_MPS, CLIMBING_MPS = 0.7, 4.0
# The truth log comes in steps, so level flight and a climb are judged over this many updates.
JUDGED_UPDATES = 12
ONSET_S = 45.0
# A climb starts before any plot shows it, so bounds that hold 95 times in 100 overall would fail most where they
# matter most. Missing one costs this much, which widens the bound wherever a level flight may be about to leave.
ONSET_MISS_COST, ONSET_CAUTION = 15.0, 6.0
# That alone makes a level flight's bound hold often enough, so it needs less caution of its own than others do.
LEVEL_CAUTION, CLIMB_CAUTION, YOUNG_CAUTION, UNUSUAL_CAUTION = 0.45, 1.8, 1.5, 3.0
# Made-up flights leave their level far more often than recorded ones, and would make every level flight's bound wide.
MADE_UP_ONSET_MISS_COST = 1.4
# For the same reason, made-up manoeuvres teach the bound more than the correction.
MANOEUVRE_PULL = 0.45
# The filter is slow to leave a level. With no plots it can only smooth the tracker, and would be slower than that.
ONSET_PULL, PLOTLESS_ONSET_PULL = 2.0, 3.0


class Origin(Enum):
    RECORDED = auto()  # or repeated
    UNUSUAL = auto()
    MANOEUVRING = auto()


def _leaves_level(flights: Examples) -> Mask:
    """Whether the aircraft has begun a climb or descent, from level flight, within `ONSET_S`."""
    rows = flights.labelled_by_track.rows
    track, time, climb_mps = flights.track[rows], flights.updates["time"][rows], flights.true_climb_mps[rows]
    past_mps, next_mps = (
        moving_mean(climb_mps, track, JUDGED_UPDATES, 0),
        moving_mean(climb_mps, track, 0, JUDGED_UPDATES),
    )
    level_row = np.maximum.accumulate(np.arange(len(rows)) * (np.abs(past_mps) < LEVEL_MPS))
    was_level = (level_row - run_bounds(track)[0] >= JUDGED_UPDATES // 3) & (time - time[level_row] < ONSET_S)
    leaves = np.zeros(len(flights), bool)
    leaves[rows] = was_level & (np.abs(next_mps) > CLIMBING_MPS) & (np.abs(climb_mps) > 2 * LEVEL_MPS)
    return leaves


@dataclass
class FlightSet:
    """Flights to learn from."""

    flights: Examples
    origin: Origin = Origin.RECORDED
    weight: float = 1.0

    def emphasis(self, has_plots: bool) -> NDArray[np.void]:
        flights, onset, emphasis = self.flights, _leaves_level(self.flights), np.zeros(len(self.flights), EMPHASIS)
        emphasis["weight"] = self.weight * flights.labelled
        emphasis["pull"] = np.where(onset, ONSET_PULL if has_plots else PLOTLESS_ONSET_PULL, 1.0)
        recorded = self.origin is Origin.RECORDED
        hard = [
            onset & recorded,
            flights.earlier_updates < YOUNG_UPDATES,
            np.abs(flights.true_climb_mps) > CLIMBING_MPS,
        ]
        emphasis["caution"] = np.select(hard, [ONSET_CAUTION, YOUNG_CAUTION, CLIMB_CAUTION], LEVEL_CAUTION)
        emphasis["miss_cost"] = onset * (ONSET_MISS_COST if recorded else MADE_UP_ONSET_MISS_COST)
        if self.origin is Origin.UNUSUAL:
            emphasis["caution"] *= UNUSUAL_CAUTION
        elif self.origin is Origin.MANOEUVRING:
            emphasis["pull"] *= MANOEUVRE_PULL
        return emphasis
