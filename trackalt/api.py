"""The pipeline's steps as functions of files. Each imports its libraries when called."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import PLAIN_FEED, Feed

if TYPE_CHECKING:
    from trackalt_analysis.corrector import Corrector
    from trackalt_analysis.evaluation import Evaluation
    from trackalt_edge.manifest import Manifest, Training

log = logging.getLogger("trackalt")

File: TypeAlias = str | os.PathLike[str]
Files: TypeAlias = File | Iterable[File]


def load(model: File) -> "Corrector":
    """A corrector for one feed, from a model file."""
    from trackalt_analysis.corrector import Corrector
    from trackalt_edge.model_file import load_model

    return Corrector(load_model(Path(model)))


def train(
    tracks: Files,
    truth: Files,
    run: File,
    radars: File | None = None,
    config: File | None = None,
    preset: str = "default",
    seed: int = 0,
    feed: Feed = PLAIN_FEED,
    truth_datum: str | None = None,
    odd_truth: str = "stop",
) -> "Training":
    """Learn a site's altitude error from recordings, into the folder `run`, and say what it was learnt from.

    Where some truth is grossly apart from the rest, `odd_truth` says whether to "stop", "drop" it or "keep" it.
    """
    from trackalt_analysis.matching import match
    from trackalt_analysis.odd_truth import screen_truth
    from trackalt_analysis.radar_files import read_radars
    from trackalt_analysis.recordings import read_labelled
    from trackalt_analysis.site import RADAR_SITE
    from trackalt_analysis.tally import Tally
    from trackalt_bridge.atomic import require_writable
    from trackalt_bridge.records import joined
    from trackalt_train.config import load_config

    run = Path(run)
    settings = load_config(Path(config) if config else None, preset)
    require_writable(run / "run")
    sites = read_radars(Path(radars), None, feed) if radars else joined([], RADAR_SITE)
    tally = Tally()
    updates, truth_log = read_labelled(_paths(tracks), _paths(truth), tally, feed, truth_datum)
    matching = match(updates, truth_log)
    log.info(matching.summary())
    matching, warnings = screen_truth(updates, matching, odd_truth)

    # TensorFlow takes seconds to import, so bad input is refused first.
    from trackalt_train import training
    from trackalt_train.curves import save_curves
    from trackalt_train.run_folder import save_run

    trained = training.train(updates, matching, truth_log.datum, sites, settings, seed)
    trained.training.columns = feed.columns and feed.columns.to_remember(tally.layout)
    trained.training.source = next(iter(tally.sources), feed.source)
    trained.training.warnings = warnings
    save_run(trained, run)
    save_curves(trained, run)
    return trained.training


def convert(run: File, model: File, stages: str | None = None, coral: bool = False) -> "Manifest":
    """Make the int8 model file from a training run."""
    from trackalt_bridge.atomic import require_writable
    from trackalt_convert import conversion
    from trackalt_edge.model_file import save_model
    from trackalt_train.run_folder import load_run

    run, model = Path(run), Path(model)
    require_writable(model)
    converted = conversion.convert(load_run(run), stages, coral)
    save_model(converted, model)
    return converted.manifest


def evaluate(
    model: File, tracks: Files, truth: Files, feed: Feed = PLAIN_FEED, truth_datum: str | None = None
) -> "Evaluation":
    """Score a model on a recording, through the device's engine."""
    from trackalt_analysis import evaluation
    from trackalt_edge.model_file import load_model

    return evaluation.evaluate(load_model(Path(model)), _paths(tracks), _paths(truth), feed, truth_datum)


def _paths(files: Files) -> list[Path]:
    paths = [Path(files)] if isinstance(files, str | os.PathLike) else [Path(file) for file in files]
    if not paths:
        raise InputError("The list of files is empty. Give at least one track recording and one truth log.")
    return paths
