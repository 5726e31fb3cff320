"""The pipeline's steps as functions of files or DataFrames. Each imports its libraries when called."""

import dataclasses
import logging
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import ALTITUDES, PLAIN_FEED, PRESSURE, RADAR, Feed
from trackalt_bridge.overwriting import check_outputs

if TYPE_CHECKING:
    import pandas as pd

    from trackalt.corrector import Corrector
    from trackalt_analysis.evaluation import Evaluation
    from trackalt_edge.model.manifest import Manifest, Training

log = logging.getLogger("trackalt")

File: TypeAlias = str | os.PathLike[str]
Files: TypeAlias = File | Iterable[File]
Table: TypeAlias = "File | pd.DataFrame"
Tables: TypeAlias = "Table | Iterable[Table]"


def load(model: File, columns: Files = ()) -> "Corrector":
    """A corrector for one feed, from a model file. `columns` replaces the mapping that the model remembers."""
    from trackalt.corrector import Corrector
    from trackalt_edge.model.file import load_model

    return Corrector(load_model(Path(model)), _mapped(PLAIN_FEED, columns))


def train(
    tracks: Tables,
    truth: "Tables | None" = None,
    run: File | None = None,
    radars: "Table | None" = None,
    config: File | None = None,
    preset: str = "default",
    seed: int = 0,
    feed: Feed = PLAIN_FEED,
    truth_datum: str | None = None,
    odd_truth: str = "stop",
    columns: Files = (),
    altitude: str = RADAR,
) -> "Training":
    """Learn a site's altitude error from recordings, into the folder `run`, and say what it was learnt from.

    With no `truth`, it takes the one that was recorded with the tracks.
    Where some truth is grossly apart from the rest, `odd_truth` says whether to "stop", "drop" it or "keep" it.
    `altitude` is "pressure" for a tracker that reports pressure altitude.
    """
    from trackalt_analysis.atmosphere import air_along
    from trackalt_analysis.readers.labelled import spool_labelled
    from trackalt_analysis.readers.radar_files import read_radars
    from trackalt_analysis.readers.tally import Tally
    from trackalt_analysis.screening.odd_truth import screen_truth
    from trackalt_analysis.screening.pressure_altitude import refuse_pressure_altitude, truth_is_pressure_too
    from trackalt_analysis.stretches import sample_of
    from trackalt_analysis.truth import RADAR_SITE
    from trackalt_bridge.records import joined
    from trackalt_train.config import CURVES_FILE, RUN_FILE, load_config

    if run is None:
        raise InputError("Name the folder to write, as in run='run'.")
    if altitude not in ALTITUDES:
        raise InputError(f"altitude is {altitude!r}. Give {' or '.join(ALTITUDES)}.")
    if altitude == PRESSURE and (radars is not None or truth_datum == "pressure"):
        raise InputError("--altitude pressure takes no --radars, and needs truth with geometric heights.")
    run, feed, tally = Path(run), dataclasses.replace(_mapped(feed, columns), altitude=altitude), Tally()
    settings = load_config(Path(config) if config else None, preset, altitude)
    with _as_files(tracks=tracks, truth=truth, **({} if radars is None else {"radars": radars})) as files:
        inputs = [*chain(*files.values()), *map(Path, _listed(columns) + _listed(config))]
        check_outputs([run / RUN_FILE, run / CURVES_FILE], inputs)
        sites = joined((read_radars(path, None, feed) for path in files.get("radars", ())), RADAR_SITE)
        labelled = spool_labelled(files["tracks"], files["truth"], tally, feed, truth_datum)
    updates, truth_log, matching, left_out = sample_of(labelled)
    del labelled  # and with it the working files
    log.info(matching.summary())
    if altitude == PRESSURE:
        if truth_is_pressure_too(updates, matching):
            raise InputError("the truth only repeats the tracks' pressure altitude. Give truth with geometric heights.")
        air = air_along(updates, truth_log)
        matching, warnings = screen_truth(air.lifted(updates), air.where_known(matching), odd_truth)
    else:
        if truth_log.datum != "pressure" and odd_truth != "keep":
            refuse_pressure_altitude(updates, matching)
        air, (matching, warnings) = None, screen_truth(updates, matching, odd_truth)

    datum = truth_log.datum
    del truth_log

    # TensorFlow takes seconds to import, so bad input is refused first.
    from trackalt_train import training
    from trackalt_train.curves import save_curves
    from trackalt_train.run_folder import save_run

    trained = training.train(updates, matching, datum, sites, settings, seed, air)
    trained.training.columns = feed.columns and feed.columns.to_remember(tally.layout)
    trained.training.source = next(iter(tally.sources), feed.source)
    trained.training.warnings = warnings
    if left_out:
        trained.training.left_out = left_out
    save_run(trained, run)
    save_curves(trained, run)
    return trained.training


def convert(run: File, model: File, stages: str | None = None, coral: bool = False) -> "Manifest":
    """Make the int8 model file from a training run."""
    from trackalt_convert import conversion
    from trackalt_edge.model.file import save_model
    from trackalt_train.config import CURVES_FILE, RUN_FILE
    from trackalt_train.run_folder import load_run

    run, model = Path(run), Path(model)
    check_outputs([model], [run / RUN_FILE, run / CURVES_FILE])
    converted = conversion.convert(load_run(run), stages, coral)
    save_model(converted, model)
    return converted.manifest


def evaluate(
    model: File,
    tracks: Tables,
    truth: "Tables | None" = None,
    feed: Feed = PLAIN_FEED,
    truth_datum: str | None = None,
    columns: Files = (),
    live: bool = False,
    against: File | None = None,
) -> "Evaluation":
    """Score a model on a recording, through the device's engine. With `live`, it hears two thirds of the aircraft.

    `against` is an older model, to be scored on the same flights.
    """
    from trackalt_analysis import evaluation
    from trackalt_edge.model.file import load_model

    loaded, feed = load_model(Path(model)), _mapped(feed, columns)
    old = None if against is None else load_model(Path(against))
    with _as_files(tracks=tracks, truth=truth) as files:
        return evaluation.evaluate(loaded, files["tracks"], files["truth"], feed, truth_datum, live, old)


def _listed(given: Any) -> list[Any]:
    if given is None:
        return []
    tables = [given] if isinstance(given, str | os.PathLike | Mapping) or hasattr(given, "columns") else list(given)
    if odd := [each for each in tables if not (isinstance(each, str | os.PathLike) or hasattr(each, "columns"))]:
        raise InputError(f"A {type(odd[0]).__name__} cannot be read. Give a file's path, or a DataFrame for a table.")
    return tables


def _mapped(feed: Feed, columns: Files) -> Feed:
    from trackalt_bridge.columns.map_file import load_column_map

    return dataclasses.replace(feed, columns=load_column_map(*paths)) if (paths := _listed(columns)) else feed


@contextmanager
def _as_files(**given: Any) -> Iterator[dict[str, list[Path]]]:
    """The paths of each kind of input. A DataFrame has one only within the block."""
    from trackalt.data_frames import save_frame

    with tempfile.TemporaryDirectory(prefix="trackalt-") as folder:
        files: dict[str, list[Path]] = {kind: [] for kind in given}
        for kind, tables in given.items():
            for number, table in enumerate(_listed(tables), 1):
                saved = Path(folder, f"{kind}-DataFrame-{number}")
                files[kind].append(save_frame(table, saved) if hasattr(table, "columns") else Path(table))
            if not files[kind] and not (kind == "truth" and tables is None):
                raise InputError(f"The list of {kind} is empty. Give at least one file or DataFrame.")
        try:
            yield files
        except InputError as error:
            error.args = (str(error).replace(folder + os.sep, ""),)
            raise
