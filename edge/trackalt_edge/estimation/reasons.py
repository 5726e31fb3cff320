"""Why an answer is `outside`, and how often each status and reason has been given."""

from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np

from trackalt_bridge.jit import compiled
from trackalt_bridge.records import Status
from trackalt_edge.estimation import Estimate


class Reason(IntEnum):
    """In the status it is the name in lower case. docs/reference/status.md explains each."""

    NONE = 0
    IMPOSSIBLE_VALUE = 1
    ALT_SOURCE = 2
    JUMP = 3
    UNCHECKED_MODEL = 4
    MISFIT = 5
    PLACE = 6
    RADARS_DISAGREE = 7
    CHANGED_RADAR = 8
    UNKNOWN_RADAR = 9
    MISSING_COLUMN = 10
    HEIGHT_UNIT = 11
    SPEED_UNIT = 12
    CLIMB_UNIT = 13
    PLOT_UNIT = 14
    DEAD_PLOTS = 15
    DAMAGED_PLOT = 16
    SNR = 17
    HEIGHT = 18
    SPEED = 19
    CLIMB = 20
    HARM = 21
    UNKNOWN_AIR = 22


REASONS = len(Reason)
# Shares are brought up to date once in this many answers, and forget over this many.
BLOCK_ANSWERS, MEMORY_ANSWERS = 20, 400

COUNTS = np.dtype([("answers", "i8", (len(Status),)), ("outside", "i8", (REASONS,))])
Counts: TypeAlias = Any
SHARES = np.dtype([("block_answers", "i8"), ("outside", "f8", (REASONS,))])
Shares: TypeAlias = Any


@compiled
def count(counts: Counts, shares: Shares, estimate: Estimate) -> None:
    counts.answers[estimate.status] += 1
    if estimate.status == Status.OUTSIDE.value:
        counts.outside[estimate.reason] += 1
        shares.outside[estimate.reason] += 1 / MEMORY_ANSWERS
    shares.block_answers += 1
    if shares.block_answers == BLOCK_ANSWERS:
        shares.block_answers = 0
        for reason in range(REASONS):
            share = shares.outside[reason] * (1 - BLOCK_ANSWERS / MEMORY_ANSWERS)
            shares.outside[reason] = share if share > 1e-9 else 0.0  # numbers near zero are slow
