"""Rounds of simulated traffic, each with new track ids and one kind of trouble."""

from collections.abc import Callable
from random import Random

import numpy as np

from benchmarks.soak.line import Line
from benchmarks.soak.receiver import TroubledReceiver
from trackalt_bridge.ports.outbox import MAX_QUEUED_ANSWERS
from trackalt_bridge.records import NEW_TRACK_AFTER_S, Updates, track_ids
from trackalt_bridge.units import DAY_S
from trackalt_bridge.wire.formats import CSV
from trackalt_edge.estimation.tracks import MAX_TRACKS
from trackalt_hardware.harness.line_faults import Fault, damaged

# Of a round's updates, where its trouble strikes single ones.
_SHARE = 0.02
_HOSTILE_IDS = np.array([b"a,b", b'a"b', b"#reset", b"*0123abcd", b"=cmd", b"<script>", b" ", "é".encode() * 25])
# All of these are readable, so each must get an answer.
_WILD_VALUES = {
    "time": [0.0, 4e9],
    "lat_deg": [-90.0, 0.0, 90.0],
    "lon_deg": [-180.0, 0.0, 360.0],
    "alt_m": [-9000.0, 98_000.0, 1e300, np.nan],
    "v_east_mps": [0.0, 1999.0, 1e300],
    "v_up_mps": [-1999.0, 1e300],
    "alt_sigma_m": [-1.0, 0.0, 1e-300, 1e300],
    "radar_id": [-1.0, 0.5, 999.0, 1e300],
    "snr_db": [-149.0, 149.0, 1e300],
    "plot_alt_m": [-9000.0, 98_000.0],
    "plot_time": [-1e300, 0.0, 1e300],
}


class TroubledFeed:
    """Each trouble takes a round's updates and sends them."""

    def __init__(self, line: Line, receiver: TroubledReceiver, traffic: Updates, seed: int) -> None:
        self.damaged = 0
        self.most_unreadable = 0  # damage can split a line in several
        self.rounds: dict[str, int] = {}
        self._line, self._receiver, self._traffic = line, receiver, traffic.copy()
        self._traffic["checked"] = True
        self._numbers = np.unique(track_ids(traffic), return_inverse=True)[1]
        self._chance, self._line_chance = np.random.default_rng(seed), Random(seed)
        self._shift_s, self._next_id = 0.0, 0
        # With how often each comes. A port is reopened only twice a second, so unplugging is rare.
        self._troubles: dict[Callable[[Updates], None], float] = {
            self._calm: 10,
            self._noise: 5,
            self._endless_line: 1,
            self._wild_values: 5,
            self._duplicates: 2,
            self._late_updates: 2,
            self._midnight: 1,
            self._clock_back: 1,
            self._clock_forward: 1,
            self._hostile_ids: 2,
            self._flood: 1,
            self._stalled_reader: 1,
            self._unplugging: 0.5,
        }

    def every_trouble(self) -> None:
        for trouble in self._troubles:
            self._round(trouble)

    def any_trouble(self) -> None:
        self._round(self._line_chance.choices(list(self._troubles), list(self._troubles.values()))[0])

    def _round(self, trouble: Callable[[Updates], None]) -> None:
        updates = self._traffic.copy()
        track_ids(updates)[:] = self._new_ids(self._numbers.max() + 1)[self._numbers]
        _move(updates, self._shift_s)
        self._shift_s += np.ceil(np.ptp(updates["time"])) + 3 * NEW_TRACK_AFTER_S
        name = trouble.__name__.strip("_").replace("_", " ")
        self.rounds[name] = self.rounds.get(name, 0) + 1
        self._receiver.send(updates)
        trouble(updates)

    def _new_ids(self, count: int) -> np.ndarray:
        self._next_id += count
        return np.arange(self._next_id - count, self._next_id).astype("S12")

    def _some(self, updates: Updates) -> np.ndarray:
        return np.flatnonzero(self._chance.random(len(updates)) < _SHARE)

    def _calm(self, updates: Updates) -> None:
        self._line.send(CSV.encode(updates), len(updates))

    def _noise(self, updates: Updates) -> None:
        records, rows = CSV.encode(updates).splitlines(keepends=True), self._some(updates[1:]) + 1
        for row in rows:
            records[row] = damaged(records[row], self._line_chance.choice(list(Fault)), CSV, self._line_chance)
            self.most_unreadable += len(records[row].splitlines())
        self.damaged += len(rows)
        self._line.send(b"".join(records), len(updates) - len(rows))

    def _endless_line(self, updates: Updates) -> None:
        self._line.send(b"7," * 2**19 + b"\n", 0)
        self.damaged, self.most_unreadable = self.damaged + 1, self.most_unreadable + 1
        self._calm(updates)

    def _wild_values(self, updates: Updates) -> None:
        for name, values in _WILD_VALUES.items():
            rows = self._some(updates)[::4]
            updates[name][rows] = self._chance.choice(values, len(rows))
        self._calm(updates)

    def _duplicates(self, updates: Updates) -> None:
        self._calm(updates[np.sort(np.concatenate([np.arange(len(updates)), self._some(updates)]))])

    def _late_updates(self, updates: Updates) -> None:
        arrival, rows = updates["time"].copy(), self._some(updates)
        arrival[rows] += self._chance.uniform(0, 2 * NEW_TRACK_AFTER_S, len(rows))
        self._calm(updates[np.argsort(arrival, kind="stable")])

    def _midnight(self, updates: Updates) -> None:
        _move(updates, DAY_S - round(np.median(updates["time"])))
        for name in ("time", "plot_time"):
            updates[name] = (updates[name] % DAY_S).round(3)
        self._calm(updates)

    def _clock_back(self, updates: Updates) -> None:
        self._restart_clock(updates, -1)

    def _clock_forward(self, updates: Updates) -> None:
        self._restart_clock(updates, 1)

    def _restart_clock(self, updates: Updates, sign: int) -> None:
        jump_s = sign * round(10 ** self._chance.uniform(1, 6))
        _move(updates[len(updates) // 2 :], jump_s)
        self._shift_s += jump_s
        self._calm(updates)

    def _hostile_ids(self, updates: Updates) -> None:
        track_ids(updates)[:] = np.char.add(_HOSTILE_IDS[self._numbers % len(_HOSTILE_IDS)], track_ids(updates))
        self._calm(updates)

    def _flood(self, updates: Updates) -> None:
        middle = len(updates) // 2
        flood = updates[self._chance.integers(len(updates), size=MAX_TRACKS * 3 // 2)]
        track_ids(flood)[:] = self._new_ids(len(flood))
        _move(flood, updates["time"][middle] - flood["time"])
        for part in (updates[:middle], flood, updates[middle:]):
            self._calm(part)

    def _stalled_reader(self, updates: Updates) -> None:
        updates = np.repeat(updates, -(-2 * MAX_QUEUED_ANSWERS // len(updates)))
        self._line.send(CSV.encode(updates), len(updates), reading=False)
        self._line.catch_up()

    def _unplugging(self, updates: Updates) -> None:
        middle = len(updates) // 2
        self._calm(updates[:middle])
        self._line.unplug(CSV.encode(updates[middle : middle + 1])[:50])
        self.most_unreadable += 1  # unless the half was still in the cable
        self._calm(updates[middle:])


def _move(updates: Updates, by_s: float | np.ndarray) -> None:
    for name in ("time", "plot_time"):
        updates[name] = (updates[name] + by_s).round(3)
