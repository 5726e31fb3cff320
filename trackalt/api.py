"""The pipeline's steps as functions of files. Each imports its libraries when called."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from trackalt_bridge.feed import PLAIN_FEED, Feed

if TYPE_CHECKING:
    from trackalt_analysis.evaluation import Evaluation
    from trackalt_edge.manifest import Manifest

log = logging.getLogger("trackalt")


def train(
    tracks: Sequence[Path],
    truth: Sequence[Path],
    run: Path,
    radars: Path | None = None,
    config: Path | None = None,
    preset: str = "default",
    seed: int = 0,
    feed: Feed = PLAIN_FEED,
    truth_datum: str | None = None,
) -> None:
    """Learn a site's altitude error from recordings, into the folder `run`."""
    from trackalt_analysis.matching import match
    from trackalt_analysis.recordings import read_labelled, read_radars
    from trackalt_analysis.site import RADAR_SITE
    from trackalt_analysis.tally import Tally
    from trackalt_bridge.atomic import require_writable
    from trackalt_bridge.records import joined
    from trackalt_train.config import load_config

    settings = load_config(config, preset)
    require_writable(run / "run")
    sites = read_radars(radars, None, feed) if radars else joined([], RADAR_SITE)
    tally = Tally()
    updates, truth_log = read_labelled(tracks, truth, tally, feed, truth_datum)
    matching = match(updates, truth_log)
    log.info(matching.summary())

    # TensorFlow takes seconds to import, so bad input is refused first.
    from trackalt_train import training
    from trackalt_train.run_folder import save_run

    trained = training.train(updates, matching, truth_log.datum, sites, settings, seed)
    trained.training.columns = feed.columns and feed.columns.to_remember(tally.layout)
    trained.training.source = next(iter(tally.sources), feed.source)
    save_run(trained, run)


def convert(run: Path, model: Path, stages: str | None = None, coral: bool = False) -> "Manifest":
    """Make the int8 model file from a training run."""
    from trackalt_bridge.atomic import require_writable
    from trackalt_convert import conversion
    from trackalt_edge.model_file import save_model
    from trackalt_train.run_folder import load_run

    require_writable(model)
    converted = conversion.convert(load_run(run), stages, coral)
    save_model(converted, model)
    return converted.manifest


def evaluate(
    model: Path, tracks: Sequence[Path], truth: Sequence[Path], feed: Feed = PLAIN_FEED, truth_datum: str | None = None
) -> "Evaluation":
    """Score a model on a recording, through the device's engine."""
    from trackalt_analysis import evaluation
    from trackalt_edge.model_file import load_model

    return evaluation.evaluate(load_model(model), tracks, truth, feed, truth_datum)
