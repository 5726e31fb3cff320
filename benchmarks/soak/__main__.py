"""Run the soak test, print its figures, and exit with status 1 if one is out of bounds."""

import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks.soak.drift import Drift, measure_drift
from benchmarks.soak.feed import TroubledFeed
from benchmarks.soak.line import Counts, Line, SoakFailed
from benchmarks.soak.receiver import TroubledReceiver
from benchmarks.speed.__main__ import ROOT
from benchmarks.speed.setting import default_model, flights
from trackalt.cli.command import PATH
from trackalt_bridge.records import Updates
from trackalt_bridge.wire.formats import CSV
from trackalt_edge.engine import Engine
from trackalt_edge.estimation.tracks import MAX_TRACKS
from trackalt_edge.model.file import load_model
from trackalt_hardware.bench.board import LIVE_TRACKS

MAX_GROWTH_MB = 5.0
# Two laps differ by about 1 m at their worst update, after a hundred thousand updates as after a million.
# The networks answer in steps of a few percent of the bound, so two laps can differ by that through rounding alone.
MAX_DRIFT_BOUNDS = 0.06


class Soaked(NamedTuple):
    """`counts` are the device's own, and the rest is counted at our end of the line."""

    sent: int
    answered: int
    ok: int
    counts: Counts
    damaged: int
    most_unreadable: int
    not_finite: int
    broken: int
    most_tracks: int
    most_aircraft: int
    warm_mb: float
    growth_mb: float
    drift: Drift
    exit_status: int
    rounds: dict[str, int]
    truth_rounds: dict[str, int]

    def failures(self) -> list[str]:
        counts = self.counts
        rules = {
            "Not every whole update was read, or a damaged one was.": counts.updates == self.sent,
            "Read is not answered plus dropped.": counts.updates == self.answered + counts.dropped,
            "The stalled reader lost no answer, so dropping was not tested.": counts.dropped > 0,
            "Unreadable does not fit the damage sent.": self.damaged <= counts.unreadable <= self.most_unreadable,
            "Answers hold numbers that are not finite.": not self.not_finite,
            "Answer lines are broken.": not self.broken,
            "The limit of live tracks was passed.": self.most_tracks <= MAX_TRACKS,
            "No aircraft was matched, so live truth was not tested.": self.most_aircraft > 0,
            f"Memory grew by {MAX_GROWTH_MB:g} MB or more.": self.growth_mb < MAX_GROWTH_MB,
            f"The single track drifted by more than {MAX_DRIFT_BOUNDS:.0%} of its bound.": self.drift.largest_m
            <= MAX_DRIFT_BOUNDS * self.drift.mean_bound_m,
            "Most answers to the single track are not `ok`.": self.drift.ok_share > 0.5,
            "SIGTERM did not give exit status 0.": self.exit_status == 0,
        }
        return [failure for failure, holds in rules.items() if not holds]

    def describe(self) -> str:
        counts, drift = self.counts, self.drift
        rows = {
            "rounds": ", ".join(f"{count} {name}" for name, count in self.rounds.items()),
            "truth": ", ".join(f"{count} {name}" for name, count in self.truth_rounds.items()),
            "updates": f"{self.sent:,} sent, {counts.updates:,} read",
            "answers": f"{self.answered:,} received ({self.ok:,} ok), {counts.dropped:,} dropped",
            "damage": f"{self.damaged:,} records, {counts.unreadable:,} unreadable lines",
            "not finite": f"{self.not_finite:,}",
            "memory": f"{self.warm_mb:.1f} MB resident after warm-up, at most {self.growth_mb:.1f} MB more since",
            "single track": f"{drift.updates:,} updates, drift {drift.largest_m} m, "
            f"bound {drift.mean_bound_m:.0f} m, last lap {drift.ok_share:.0%} ok",
        }
        return "\n".join(f"{name:<14}{text}" for name, text in rows.items())


def soak(model: Path, traffic: Updates, updates: int, single_track_updates: int, seed: int) -> Soaked:
    """Warm-up is one round of every trouble. Random rounds follow until `updates` are sent, then the single track."""
    true_alt_m = Engine(load_model(model)).answer(traffic)["corrected_alt_m"]  # so that sound truth agrees with it
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(TroubledReceiver(true_alt_m, seed)) as receiver,
        closing(Line(model, Path(folder), receiver.name)) as line,
    ):
        line.await_status()
        line.send(CSV.reset, 0)  # a model may remember a vendor's columns
        feed = TroubledFeed(line, receiver, traffic, seed)
        feed.every_trouble()
        warm_mb = most_mb = line.resident_mb()
        while line.sent < updates:
            feed.any_trouble()
            most_mb = max(most_mb, line.resident_mb())
        drift = measure_drift(line, traffic, load_model(model).site_model, single_track_updates)
        growth_mb = max(most_mb, line.resident_mb()) - warm_mb
        exit_status = line.stop()
        return Soaked(
            sent=line.sent,
            answered=line.answered,
            ok=line.ok,
            counts=line.counts,
            damaged=feed.damaged,
            most_unreadable=feed.most_unreadable,
            not_finite=line.not_finite,
            broken=line.broken,
            most_tracks=line.most_tracks,
            most_aircraft=line.most_aircraft,
            warm_mb=warm_mb,
            growth_mb=growth_mb,
            drift=drift,
            exit_status=exit_status,
            rounds=feed.rounds,
            truth_rounds=receiver.rounds,
        )


@click.command()
@click.option("--model", type=PATH, help="A model of the simulated site with seed 1. By default one is trained.")
@click.option("--updates", type=click.IntRange(min=1), default=20_000_000, help="The single track adds a twentieth.")
@click.option("--seed", type=click.IntRange(min=0), default=1, help="Chooses the faults.")
@click.option("--work", type=PATH, default=ROOT / "build/bench", help="Keeps the model.")
def main(model: Path | None, updates: int, seed: int, work: Path) -> None:
    """Stream simulated traffic and faults through `trackalt run` on a pseudo-terminal."""
    if not model:
        work.mkdir(parents=True, exist_ok=True)
        model = default_model(work)
    traffic, started = flights(LIVE_TRACKS, 600), time.monotonic()
    try:
        result = soak(model, traffic, updates, updates // 20, seed)
    except SoakFailed as failure:
        raise click.ClickException(str(failure)) from failure
    click.echo(result.describe())
    if failures := result.failures():
        raise click.ClickException(" ".join(failures))
    click.echo(f"Passed in {time.monotonic() - started:.0f} s, with seed {seed}.")


if __name__ == "__main__":
    main()
