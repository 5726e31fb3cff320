"""The tables of docs/accuracy.md: `python -m benchmarks.accuracy --help`."""

import logging
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import click
import numpy as np

from benchmarks.outcomes import Outcome, hard_updates, outcomes
from benchmarks.rivals import SVR_ROWS, constant_errors_m, svr_window_errors_m, tree_errors_m
from benchmarks.sites import PARTS, Site, periodic
from benchmarks.variants import Shelf, switched
from trackalt_analysis.by_track import Mask
from trackalt_analysis.replay import Replay
from trackalt_analysis.scores import rms, rmse_gain_interval
from trackalt_analysis.simulator import simulate_site
from trackalt_analysis.simulator.mishaps import MISHAPS
from trackalt_analysis.simulator.scenario import Scenario
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import OPTIONAL_COLUMNS, Floats, Status
from trackalt_convert.conversion import PLAIN_STAGE_NAMES, STAGE_NAMES
from trackalt_edge.engine import Engine
from trackalt_edge.model.file import Model
from trackalt_edge.site_model import Stage
from trackalt_train.config import Config, load_config
from trackalt_train.examples import Examples

VELOCITY_COLUMNS = {"v_east_mps", "v_north_mps", "v_up_mps"}
PLOT_COLUMNS = {"radar_id", "snr_db", "plot_alt_m", "plot_time"}
PLOT_MISHAPS = {"frozen", "copied"}
UNDEFINED = "–"

Rows = Iterator[list[str]]  # the heading first


@dataclass
class Bench:
    """What every table starts from."""

    site: Site
    shelf: Shelf
    config: Config
    plain_config: Config

    @cached_property
    def model(self) -> Model:
        return self.shelf.model(self.site, self.config)

    @cached_property
    def default(self) -> dict[str, Outcome]:
        return outcomes(self.model, self.site)

    def errors_m(self, model: Model) -> dict[str, Floats]:
        return {name: outcome.errors_m for name, outcome in outcomes(model, self.site).items()}


def _rmse(errors_m: Floats, part: Examples) -> str:
    low, high = rmse_gain_interval(errors_m, np.zeros(len(part)), part.track)
    return f"{rms(errors_m[part.labelled]):.1f} ({low:.1f} to {high:.1f})"


def _change(errors_m: Floats, default: Outcome) -> str:
    if np.array_equal(errors_m, default.errors_m, equal_nan=True):
        return UNDEFINED
    known = default.part.labelled
    low, high = rmse_gain_interval(errors_m, default.errors_m, default.part.track)
    return f"{rms(errors_m[known]) - rms(default.errors_m[known]):+.1f} ({low:+.1f} to {high:+.1f})"


def _coverage(outcome: Outcome, among: Mask | bool = True) -> str:
    rows = outcome.part.labelled & among
    if not rows.any():
        return UNDEFINED
    # The mean of zeros and ones is the square of their RMS.
    covered = outcome.covered[rows].astype(float)
    interval = rmse_gain_interval(covered, np.zeros(len(covered)), outcome.part.track[rows])
    low, high = np.square(np.clip(interval, 0, 1))
    return f"{covered.mean():.3f} ({low:.3f} to {high:.3f})"


def _number(value: float | None, style: str) -> str:
    return UNDEFINED if value is None else format(value, style)


def _per_part(*headings: str) -> list[str]:
    return [f"`{name}` {heading}" for name in PARTS for heading in headings]


def _compared(errors_m: dict[str, Floats], default: dict[str, Outcome]) -> list[str]:
    return [
        cell
        for name in PARTS
        for cell in (_rmse(errors_m[name], default[name].part), _change(errors_m[name], default[name]))
    ]


def methods(bench: Bench) -> Rows:
    """Methods. The change is from the whole product. Trees see one update, with its ranges and elevations."""
    site, shelf = bench.site, bench.shelf
    yield ["method", *_per_part("RMSE, m", "change, m")]
    plain = shelf.model(site, bench.plain_config, PLAIN_STAGE_NAMES[Stage.NETWORK])
    for name, errors_m in {
        "tracker": {name: part.correction_m for name, part in site.parts.items()},
        "constant": constant_errors_m(site),
        "boosted trees": tree_errors_m(site, bench.model.site_model),
        "plain CNN-LSTM": bench.errors_m(plain),
        "physics alone": bench.errors_m(shelf.model(site, bench.config, STAGE_NAMES[Stage.PHYSICS])),
        f"the whole product ({bench.model.manifest.stages})": bench.errors_m(bench.model),
    }.items():
        yield [name, *_compared(errors_m, bench.default)]


def figures(bench: Bench) -> Rows:
    """Bounds and error levels of the default model. A track is made worse when its RMSE grows by over a tenth."""
    both = [bench.default[name] for name in PARTS]
    yield ["figure", *(f"`{name}`" for name in PARTS)]
    yield ["updates with an exact altitude", *(f"{each.scores.matched:,}" for each in both)]
    yield ["tracks", *(f"{len(np.unique(each.part.track[each.part.labelled])):,}" for each in both)]
    yield ["tracks made worse", *(_number(each.scores.tracks_worse, ".1%") for each in both)]
    yield ["updates `outside`", *(f"{np.mean(each.answers['status'] == Status.OUTSIDE):.1%}" for each in both)]
    yield ["mean 95% bound, m", *(_number(each.scores.mean_bound95_m, ".1f") for each in both)]
    yield ["coverage", *map(_coverage, both)]
    hard = [hard_updates(each.part, bench.site.radars) for each in both]
    for kind in hard[0]:
        yield [f"coverage in {kind}", *(_coverage(each, rows[kind]) for each, rows in zip(both, hard, strict=True))]
    yield ["R² of `error_m`", *(_number(each.scores.error_r2, ".3f") for each in both)]
    yield ["R² of `window_error_m`, int8 SVM", *(_number(each.scores.window_r2, ".3f") for each in both)]
    row = [f"the same from scikit-learn's RBF `SVR`, fitted to {SVR_ROWS:,} updates"]
    for name, window_error_m in svr_window_errors_m(bench.site, bench.model, bench.config.epsilon).items():
        answers = bench.default[name].answers.copy()
        answers["window_error_m"] = window_error_m
        row.append(_number(Outcome(bench.site.parts[name], answers).scores.window_r2, ".3f"))
    yield row


def feeds(bench: Bench) -> Rows:
    """Feeds, each trained and run so. The change is from all columns, where the updates are the same."""
    site, ticking = bench.site, bench.site.fed(periodic)
    same_updates = {
        "all columns": site,
        "without `snr_db`": site.without(["snr_db"]),
        "required columns and velocity": site.without(set(OPTIONAL_COLUMNS) - VELOCITY_COLUMNS),
        "required columns only": site.without(OPTIONAL_COLUMNS),
        "without radar positions": replace(site, radars=site.radars[:0]),
    }
    other_updates = {"every 5 s": ticking, "every 5 s, without the plot columns": ticking.without(PLOT_COLUMNS)}
    yield ["feed", "part", "tracker's RMSE, m", "RMSE, m", "change, m", "coverage"]
    for feed, fed in (same_updates | other_updates).items():
        for name, outcome in outcomes(bench.shelf.model(fed, bench.config), fed).items():
            change = _change(outcome.errors_m, bench.default[name]) if feed in same_updates else UNDEFINED
            tracker = _number(outcome.scores.tracker_rmse_m, ".1f")
            yield [feed, f"`{name}`", tracker, _rmse(outcome.errors_m, outcome.part), change, _coverage(outcome)]


def mishaps(bench: Bench) -> Rows:
    """Mishaps, on the updates that each touches. Far out is an error of over three bounds."""
    bare = bench.site.without(set(OPTIONAL_COLUMNS) - VELOCITY_COLUMNS)
    yield ["mishap", "feed", "tracker's RMSE, m", "RMSE, m", "coverage", "mean bound, m", "`ok`", "`ok` but far out"]
    for name in bench.site.mishaps:
        for feed, site in {"all columns": bench.site, "no plots": bare}.items():
            if site is bare and name in PLOT_MISHAPS:
                continue
            part = site.mishaps[name]
            outcome = Outcome(part, Engine(bench.shelf.model(site, bench.config)).answer(part.updates))
            scores, ok = outcome.scores, outcome.answers["status"] == Status.OK
            far_out = np.abs(outcome.errors_m) > 3 * outcome.answers["bound95_m"]
            yield [
                f"`{name}`",
                feed,
                *(_number(each, ",.1f") for each in (scores.tracker_rmse_m, scores.corrected_rmse_m)),
                _number(scores.coverage95, ".3f"),
                _number(scores.mean_bound95_m, ",.0f"),
                *(f"{rows[part.labelled].mean():.1%}" for rows in (ok, ok & far_out)),
            ]


def live(bench: Bench) -> Rows:
    """With and without live truth. No aircraft's own truth has a say in its answers."""
    bare = bench.site.without(set(OPTIONAL_COLUMNS) - VELOCITY_COLUMNS)
    yield ["night", "feed", "RMSE with no receiver, m", "RMSE with live truth, m", "coverage with live truth"]
    for name, truth in bench.site.live_truth.items():
        for feed, site in {"all columns": bench.site, "no plots": bare}.items():
            part, model = (site.parts | site.mishaps)[name], bench.shelf.model(site, bench.config)
            deaf, heard = (Outcome(part, Replay(model, each).answer(part.updates)).scores for each in (None, truth))
            rmses_m = (_number(scores.corrected_rmse_m, ".1f") for scores in (deaf, heard))
            yield [f"`{name}`", feed, *rmses_m, _number(heard.coverage95, ".3f")]


def settings(bench: Bench) -> Rows:
    """Settings, one switched at a time, with the CNN-LSTM always on. Held-out flights are scored by the truth log."""

    def with_network(config: Config) -> Model:
        stages = (STAGE_NAMES if config.physics else PLAIN_STAGE_NAMES)[Stage.NETWORK]
        return bench.shelf.model(bench.site, config, stages)

    default = outcomes(with_network(bench.config), bench.site)
    configs = {"the defaults": bench.config} | {f"`{name}`": each for name, each in switched(bench.config).items()}
    yield ["setting", "held-out RMSE, m", *_per_part("RMSE, m", "change, m")]
    for name, config in configs.items():
        model = with_network(config)
        held_out_m = {each.stages: each.rmse_m for each in model.manifest.candidates}.get(model.manifest.stages)
        yield [name, _number(held_out_m, ".1f"), *_compared(bench.errors_m(model), default)]


def amounts(bench: Bench) -> Rows:
    """Amount of training data. The change is from the whole recording."""
    yield ["trained on", "flights", "matched updates", "stages chosen", *_per_part("RMSE, m", "change, m")]
    for name, site in (bench.site.beginnings() | {"everything": bench.site}).items():
        model = bench.shelf.model(site, bench.config)
        training = model.manifest.training
        sizes = f"{training.flights:,}", f"{training.matched:,}"
        yield [name, *sizes, model.manifest.stages, *_compared(bench.errors_m(model), bench.default)]


TABLES: dict[str, Callable[[Bench], Rows]] = {
    table.__name__: table for table in (methods, figures, feeds, mishaps, live, settings, amounts)
}


def markdown(rows: Rows) -> str:
    heading, *body = rows
    return "\n".join(f"| {' | '.join(row)} |" for row in (heading, ["---"] * len(heading), *body))


@click.command()
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder with radars.csv and these .csv.gz files: train-tracks, train-truth, test-tracks, test-answers, "
    "odd-tracks, odd-answers, and any mishaps' tracks, truth and answers. Without it, a site is simulated.",
)
@click.option("--hours", type=click.FloatRange(0, min_open=True), default=Scenario.hours, help="Hours to simulate.")
@click.option(
    "--work",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep each row's model here, and reuse those already here. Empty it after changing the code.",
)
@click.option("--only", type=click.Choice(list(TABLES)), multiple=True, help="A table to make. May be repeated.")
@click.option("--config", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="Settings for every row.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Fixes the simulation and the training.")
def main(
    data: Path | None, hours: float, work: Path | None, only: tuple[str, ...], config: Path | None, seed: int
) -> None:
    """Print the accuracy tables as Markdown. Nearly every row trains a model."""
    log = logging.getLogger("trackalt")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        configs = load_config(config), load_config(config, "plain")
        with tempfile.TemporaryDirectory() as scratch:
            if not data:
                simulate_site(Path(scratch), seed, hours, MISHAPS)
            bench = Bench(Site.read(data or Path(scratch)), Shelf(work or Path(scratch), seed), *configs)
            source = f"`{data.resolve().name}`" if data else f"a simulated site, with {hours:g} h of training data"
            click.echo(
                f"Measured on {source}, from int8 model files through the engine, against exact altitudes. Brackets "
                f"hold 95% intervals from resampling tracks, paired for a change. Every model has seed {seed}, so the "
                "intervals leave out the spread between trainings."
            )
            for name in only or TABLES:
                click.echo(f"\n{TABLES[name].__doc__}\n\n{markdown(TABLES[name](bench))}")
    except (InputError, OSError) as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
