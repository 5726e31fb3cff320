"""The last minutes of every track, thinned, and the feed's time, which says when they are next matched to truth."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import compiled
from trackalt_bridge.records import TRACK_ID_BYTES, Bytes, Update
from trackalt_edge.estimation import admission
from trackalt_edge.estimation.geometry import Vector

# Truth is looked at this often, by the feed's time.
ROUND_S = 30.0
# A tracker's errors change little within this time.
SAMPLE_EVERY_S = 3.5
# Three minutes of 600 tracks. With more tracks, each is matched on a shorter path.
MAX_SAMPLES = 2**15
NO_SAMPLE = -1
_BUCKETS = 2**12

SAMPLE = np.dtype(
    [
        ("track", "i8"),  # a hash of its id
        ("time", "f8"),  # on the feed's clock
        ("ground_m", "f8", (3,)),
        # For `stage`: the tracker's altitude, the engine's answer, and what earlier truth made of that.
        *((name, "f8") for name in ("alt_m", "engine_alt_m", "engine_bound_m", "corrected_alt_m", "bound_m")),
        ("teaches", "?"),
        ("used", "?"),
    ],
    align=True,
)
SAMPLING = np.dtype(
    [
        ("clock", admission.CLOCK),
        ("round", "f8"),  # the number of the last one, counted from time zero
        ("count", "i8"),  # of all samples ever
        # Tracks that share a bucket are only sampled more often.
        ("last_track", "i8", (_BUCKETS,)),
        ("last_time", "f8", (_BUCKETS,)),
    ],
    align=True,
)
Sample: TypeAlias = Any
Samples: TypeAlias = NDArray[np.void]
Sampling: TypeAlias = Any


def new_sampling() -> NDArray[np.void]:
    sampling = np.zeros(1, SAMPLING)
    sampling["clock"]["time"] = sampling["round"] = math.nan
    return sampling


@compiled
def track_key(track_id: Bytes) -> int:
    """FNV-1a, in 64 bits."""
    digest = np.uint64(0xCBF29CE484222325)
    for position in range(TRACK_ID_BYTES):
        if not track_id[position]:
            break
        digest = (digest ^ np.uint64(track_id[position])) * np.uint64(0x100000001B3)
    return np.int64(digest)  # type: ignore[return-value]


@compiled
def is_round_due(sampling: Sampling) -> bool:
    """Whether the feed's time has entered another round, which then counts as begun."""
    now = np.floor(sampling.clock.time / ROUND_S)
    due = abs(now - sampling.round) > 0
    sampling.round = now
    return bool(due)


@compiled
def take_sample(sampling: Sampling, samples: Samples, update: Update, track: int, ground_m: Vector) -> int:
    """Move the clock on, and keep the update's place if its track is due. Returns where, or NO_SAMPLE."""
    time, bucket = admission.unwrapped(sampling.clock, update.time), track & (_BUCKETS - 1)
    admission.tick(sampling.clock, time, abs(time - sampling.clock.time) <= ROUND_S)
    recent = sampling.last_track[bucket] == track and abs(time - sampling.last_time[bucket]) < SAMPLE_EVERY_S
    if recent or update.made_up:
        return NO_SAMPLE
    sampling.last_track[bucket], sampling.last_time[bucket] = track, time
    at = sampling.count % MAX_SAMPLES
    sampling.count += 1
    sample: Sample = samples[at]
    sample.track, sample.time, sample.used, sample.alt_m = track, time, False, update.alt_m
    for axis in range(3):
        sample.ground_m[axis] = ground_m[axis]
    return int(at)
