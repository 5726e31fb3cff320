"""The table of live tracks: found by id, and dropped when silent or when the table is full."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import compiled
from trackalt_bridge.records import NEW_TRACK_AFTER_S, TRACK_ID_BYTES, WINDOW_UPDATES, Bytes
from trackalt_edge.estimation.calibration import SHIFTS
from trackalt_edge.estimation.imm import MODE
from trackalt_edge.estimation.level_flight import LEG, LEVEL
from trackalt_edge.site_model import DRIFT_TIMES, MODES

MAX_TRACKS = 20_480
BUCKETS = 1 << 16
# Slot 0 holds no track. It ends every chain, and closes the ring of tracks from the latest heard to the longest silent.
NO_TRACK = 0

TRACK = np.dtype(
    [
        ("track_id", "u1", (TRACK_ID_BYTES,)),
        ("bucket", "i4"),
        ("next_in_bucket", "i4"),  # or the next free slot
        ("newer", "i4"),
        ("older", "i4"),
        ("on_trial", "?"),  # it contradicts the track that holds its id, and must prove itself to take over
        ("updates", "i8"),
        ("network_steps", "i8"),
        ("upset_time", "f8"),  # when it last contradicted that track
        ("heard_s", "f8"),  # on the clock's `elapsed_s`
        # Its latest update.
        ("time", "f8"),
        ("ground_m", "f8", (3,)),
        *((name, "f8") for name in ("alt_m", "v_east_mps", "v_north_mps", "v_up_mps", "turn_radps", "speedup_mps2")),
        ("jump_size_m", "f8"),  # lately, for `steps`
        # Its latest plot, to know a repeat.
        *((name, "f8") for name in ("plot_time", "plot_radar_id", "plot_alt_m", "unfit_time")),
        # For `plots` and `column_checks`: the plot that its latest update showed, and its rise since a recent update.
        *((f"shown_{name}", "f8") for name in ("alt_m", "plot_time", "radar_id", "snr_db", "since")),
        ("dead_plots", "i8"),
        *((name, "f8") for name in ("rise_time", "rise_alt_m", "stated_rise_m")),
        # The physics stage.
        ("measurements", "i8"),
        ("filter_time", "f8"),
        ("filter_radar", "i8"),
        ("two_radars_time", "f8"),  # when a plot last came from another radar than the one before
        ("correction_m", "f8"),  # lately; the track surface is looked up at the altitude so corrected
        ("modes", MODE, (MODES,)),
        # Long memory for the features, which int8 state cannot keep.
        *((name, "f8") for name in ("surprise", "level_s", "unsettled", "track_gap_m", "past_climb_mps")),
        ("showed_level", "?"),  # to `flight_levels`
        ("drift", "f8", (DRIFT_TIMES,)),
        *((f"window_{name}", "f4", (WINDOW_UPDATES,)) for name in ("ago_s", "alt_m", "error_m", "sigma_m")),
        # The live calibration, from plots or from level flight.
        ("alt_per_shift", "f4", (SHIFTS,)),
        ("climb_per_shift", "f4", (SHIFTS,)),
        ("leg", LEG),
        ("level", LEVEL),
    ],
    align=True,
)
Tracks: TypeAlias = NDArray[np.void]

TABLE = np.dtype([("buckets", "i4", (BUCKETS,)), ("free", "i4"), ("used", "i4"), ("evicted", "i8")], align=True)
Table: TypeAlias = Any


@compiled
def bucket_of(track_id: Bytes) -> int:
    """FNV-1a."""
    digest = 0x811C9DC5
    for position in range(TRACK_ID_BYTES):
        if track_id[position] == 0:
            break
        digest = ((digest ^ track_id[position]) * 0x01000193) & 0xFFFFFFFF
    return (digest ^ (digest >> 16)) & (BUCKETS - 1)


@compiled
def same_id(a: Bytes, b: Bytes) -> bool:
    for position in range(TRACK_ID_BYTES):
        if a[position] != b[position]:
            return False
        if a[position] == 0:
            break
    return True


@compiled
def find(table: Table, tracks: Tracks, track_id: Bytes) -> tuple[int, int]:
    """The slots of the track that holds this id, and of the one on trial for it."""
    holder = rival = NO_TRACK
    slot = table.buckets[bucket_of(track_id)]
    while slot != NO_TRACK:
        if same_id(tracks[slot].track_id, track_id):
            if tracks[slot].on_trial:
                rival = slot
            else:
                holder = slot
        slot = tracks[slot].next_in_bucket
    return holder, rival


@compiled
def _unlink(tracks: Tracks, slot: int) -> None:
    tracks[tracks[slot].newer].older = tracks[slot].older
    tracks[tracks[slot].older].newer = tracks[slot].newer


@compiled
def _link_as_latest(tracks: Tracks, slot: int) -> None:
    tracks[slot].newer, tracks[slot].older = NO_TRACK, tracks[NO_TRACK].older
    tracks[tracks[NO_TRACK].older].newer = slot
    tracks[NO_TRACK].older = slot


@compiled
def hear(tracks: Tracks, slot: int, elapsed_s: float) -> None:
    _unlink(tracks, slot)
    _link_as_latest(tracks, slot)
    tracks[slot].heard_s = elapsed_s


@compiled
def drop(table: Table, tracks: Tracks, slot: int) -> None:
    if slot == NO_TRACK:
        return
    track = tracks[slot]
    before = table.buckets[track.bucket]
    if before == slot:
        table.buckets[track.bucket] = track.next_in_bucket
    else:
        while tracks[before].next_in_bucket != slot:
            before = tracks[before].next_in_bucket
        tracks[before].next_in_bucket = track.next_in_bucket
    _unlink(tracks, slot)
    track.updates = 0
    track.next_in_bucket, table.free = table.free, slot


@compiled
def add(table: Table, tracks: Tracks, track_id: Bytes, on_trial: bool, elapsed_s: float) -> int:
    """A slot for a new track. The longest-silent track makes room if it has ended, or if the table is full."""
    silent = tracks[NO_TRACK].newer
    if table.free == NO_TRACK and silent != NO_TRACK:
        # Twice the limit, so that no answer depends on this: a clock that one update pulled ahead ends no track.
        ended = elapsed_s - tracks[silent].heard_s > 2 * NEW_TRACK_AFTER_S
        if ended or table.used == MAX_TRACKS:
            table.evicted += not ended
            drop(table, tracks, silent)
    if table.free == NO_TRACK:
        table.used += 1
        slot = table.used
    else:
        slot, table.free = table.free, tracks[table.free].next_in_bucket
    track = tracks[slot]
    for position in range(TRACK_ID_BYTES):
        track.track_id[position] = track_id[position]
    track.bucket = bucket_of(track_id)
    track.next_in_bucket, table.buckets[track.bucket] = table.buckets[track.bucket], slot
    track.on_trial, track.showed_level = on_trial, False
    track.updates = track.network_steps = track.measurements = track.dead_plots = 0
    track.plot_time = track.unfit_time = track.two_radars_time = track.upset_time = -np.inf
    _link_as_latest(tracks, slot)
    return slot
