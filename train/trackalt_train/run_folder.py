"""A training run on disk: what `convert` needs, in one file, so that it is replaced whole or not at all."""

import zipfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from trackalt_analysis.atmosphere import Air
from trackalt_bridge.atomic import replacing
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import UPDATE
from trackalt_edge.model.manifest import Training
from trackalt_edge.site_model import RADAR, SITE, SiteModel
from trackalt_train.config import RUN_FILE, Config
from trackalt_train.examples import Examples
from trackalt_train.networks.fit import Curves
from trackalt_train.networks.sequences import Float32s
from trackalt_train.networks.svm import Svm
from trackalt_train.splits import Split


@dataclass
class FloatModel:
    """One float model."""

    site_model: SiteModel
    cnn_lstm: list[Float32s]
    svm: Svm
    curves: Curves
    physics_rmse_m: float  # on the flights that it was fitted without, or else on its own


@dataclass
class Run:
    """The model to ship, and the folds to judge it by."""

    config: Config
    training: Training
    fit: FloatModel
    split: Split
    fold_fits: list[FloatModel]  # each without its fold
    examples: Examples
    air: Air | None = None  # for pressure altitude: what has been taken off the examples' truth


def save_run(run: Run, folder: Path) -> None:
    """Arrays are stored beside the JSON that refers to them."""
    arrays: dict[str, Any] = {}

    def set_aside(array: np.ndarray) -> str:
        arrays[name := f"array{len(arrays)}"] = array
        return name

    layout = msgspec.json.encode(run, enc_hook=set_aside)
    with replacing(folder / RUN_FILE) as file:
        np.savez(file, release=version("trackalt"), layout=np.frombuffer(layout, np.uint8), **arrays)


def _restored(array: np.ndarray) -> np.ndarray:
    """NumPy's files forget that a record is aligned, and compiled code would take it for another type."""
    return array.view(next((dtype for dtype in (UPDATE, SITE, RADAR) if dtype == array.dtype), array.dtype))


def load_run(folder: Path) -> Run:
    path = folder / RUN_FILE
    if not path.is_file():
        raise InputError(
            f"{folder} is not a training run: it has no {RUN_FILE}. Give the folder that `train -o` wrote."
        )
    try:
        with np.load(path, allow_pickle=False) as stored:
            if stored["release"] != version("trackalt"):
                raise InputError(
                    f"{folder} was written by trackalt {stored['release']}. Train again with this release."
                )
            return msgspec.json.decode(
                stored["layout"].tobytes(), type=Run, dec_hook=lambda _, name: _restored(stored[name])
            )
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error}). Train again.") from error
