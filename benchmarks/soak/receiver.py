"""A receiver on loopback that sends each round's truth over TCP, with one kind of trouble."""

import itertools
import socket
from collections.abc import Callable

import numpy as np
import pandas as pd

from benchmarks.soak.line import SoakFailed
from trackalt_bridge.records import Floats, Updates, track_ids
from trackalt_bridge.units import DAY_S, FOOT_M
from trackalt_edge.live.waiting import MAX_WAITING

_PATIENCE_S = 60.0
# Each aircraft reports at about this share of its track's updates.
_EVERY = 3


class TroubledReceiver:
    """`true_alt_m` is for each update of a round. Each trouble comes once, in turn, and then they come at random."""

    def __init__(self, true_alt_m: Floats, seed: int) -> None:
        self._true_alt_m = true_alt_m
        self.rounds: dict[str, int] = {}
        self._server, self._chance = socket.create_server(("127.0.0.1", 0)), np.random.default_rng(seed)
        self._server.settimeout(_PATIENCE_S)
        self.name = f"tcp://127.0.0.1:{self._server.getsockname()[1]}"
        self._client: socket.socket | None = None
        # With how often each comes. The device connects again only twice a second, so hanging up is rare.
        troubles: dict[Callable[[pd.DataFrame], bytes], float] = {
            _lines: 10,
            self._liars: 3,
            self._flood: 0.3,
            self._noise: 3,
            self._wild_values: 3,
            self._feet: 1,
            self._wrong_clock: 1,
            self._silence: 3,
            self._hanging_up: 0.3,
        }
        kinds, shares = list(troubles), np.array(list(troubles.values())) / sum(troubles.values())
        at_random = (kinds[self._chance.choice(len(kinds), p=shares)] for _ in itertools.count())
        self._troubles = itertools.chain(kinds, at_random)

    def send(self, updates: Updates) -> None:
        rows, trouble = updates[::_EVERY], next(self._troubles)
        name = trouble.__name__.strip("_").replace("_", " ").replace("lines", "calm")
        self.rounds[name] = self.rounds.get(name, 0) + 1
        truth = pd.DataFrame({column: rows[column] for column in ("time", "lat_deg", "lon_deg")})
        truth["alt_m"] = self._true_alt_m[::_EVERY]
        truth.insert(1, "aircraft_id", track_ids(rows).astype(str))
        data = trouble(truth)
        try:
            self._connected().sendall(data)
        except OSError as error:
            raise SoakFailed(f"`run` does not take truth: {error}.") from error

    def close(self) -> None:
        for each in filter(None, (self._client, self._server)):
            each.close()

    def _connected(self) -> socket.socket:
        if not self._client:
            self._client = self._server.accept()[0]
            self._client.settimeout(_PATIENCE_S)
        return self._client

    def _liars(self, truth: pd.DataFrame) -> bytes:
        lies = truth["aircraft_id"].str.endswith("7")
        return _lines(truth.assign(alt_m=truth["alt_m"] + 300 * lies))

    def _flood(self, truth: pd.DataFrame) -> bytes:
        """More points than the device can hold, each of another aircraft."""
        flood = truth.sample(MAX_WAITING * 5 // 4, replace=True, random_state=self._chance)
        return _lines(truth) + _lines(flood.assign(aircraft_id=np.arange(len(flood))))

    def _noise(self, truth: pd.DataFrame) -> bytes:
        data = np.frombuffer(bytearray(_lines(truth)), np.uint8)
        struck = self._chance.random(len(data)) < 0.002
        data[struck] = self._chance.integers(256, size=struck.sum())
        return data.tobytes() + b"7," * 2**14 + b"\n"

    def _wild_values(self, truth: pd.DataFrame) -> bytes:
        for column in ("time", "lat_deg", "lon_deg", "alt_m"):
            struck = self._chance.random(len(truth)) < 0.02
            truth.loc[struck, column] = self._chance.choice([0, -90, 90, 4e9, 98_000, 1e300, np.nan], struck.sum())
        return _lines(truth)

    def _feet(self, truth: pd.DataFrame) -> bytes:
        return _lines(truth.assign(alt_m=truth["alt_m"] / FOOT_M))

    def _wrong_clock(self, truth: pd.DataFrame) -> bytes:
        return _lines(truth.assign(time=truth["time"] + self._chance.choice([-DAY_S, -3600, 20, 3600])))

    def _silence(self, truth: pd.DataFrame) -> bytes:
        return b""

    def _hanging_up(self, truth: pd.DataFrame) -> bytes:
        with self._connected() as client:
            client.sendall(_lines(truth)[:1000])
        self._client = None
        return _lines(truth)


def _lines(truth: pd.DataFrame) -> bytes:
    return str(truth.to_csv(header=False, index=False)).encode()
