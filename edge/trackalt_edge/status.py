"""The status record, as the line, systemd, the monitor, the harness and `correct --status` all have it."""

import msgspec
from msgspec import UNSET, UnsetType

from trackalt_edge.engine import Engine
from trackalt_edge.health import Health


class TruthCounts(msgspec.Struct):
    """Of a truth port."""

    points: int = 0
    dropped: int = 0  # for want of room
    skipped: dict[str, int] = {}


class OutputCounts(msgspec.Struct):
    answered: int = 0
    dropped: int = 0
    queued: int = 0


class StatusRecord(Health):
    """Counts run from the start. Each field has a default, so that an earlier release's record can be read."""

    model_id: str
    datum: str = ""
    updates: int = 0
    unreadable: int = 0
    answered: int = 0
    dropped: int = 0
    queued: int = 0
    reopened: int = 0
    skipped: dict[str, int] = {}
    # Only from `run`.
    time: float | UnsetType = UNSET
    device: str | UnsetType = UNSET
    # Only with several outputs, a UDP input, `--truth`, `--record` and `--state`.
    outputs: dict[str, OutputCounts] | UnsetType = UNSET
    lost_datagrams: int | UnsetType | None = UNSET
    truth: TruthCounts | UnsetType = UNSET
    unrecorded_bytes: int | UnsetType = UNSET
    calibration_resumed: bool | UnsetType = UNSET


def status_of(engine: Engine) -> StatusRecord:
    """With the engine's part filled in."""
    manifest = engine.model.manifest
    return StatusRecord(model_id=manifest.model_id, datum=manifest.datum, **msgspec.structs.asdict(engine.health()))
