"""Training settings, their presets, and the TOML file that changes them."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import PRESSURE, RADAR

Share = Annotated[float, Meta(ge=0, lt=1)]
Weight = Annotated[float, Meta(ge=0, le=100)]
Width = Annotated[int, Meta(ge=1, le=256)]

# What training writes in its folder.
RUN_FILE = "run.npz"
CURVES_FILE = "learning-curves.png"


class Config(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """docs/reference/commands.md describes each setting."""

    # Stages and inputs.
    physics: bool = True
    self_calibration: bool = True
    aspect: bool = True
    snr: bool = True
    repeats: Annotated[int, Meta(ge=0, le=32)] = 8
    reflown_weight: Weight = 1.0
    # The CNN-LSTM.
    filters: Width = 32
    units: Width = 32
    batch_norm: bool = False
    skip: bool = True
    pooling: Literal["none", "max", "average"] = "none"
    dropout: Share = 0.0
    # Its training.
    loss: Literal["l2", "huber"] = "l2"
    optimizer: Literal["adamw", "sgd"] = "adamw"
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 0.006
    momentum: Share = 0.9
    weight_decay: Weight = 0.05
    l1: Weight = 0.0
    l2: Weight = 0.0
    max_norm: Weight = 0.0
    epochs: Annotated[int, Meta(ge=1, le=1000)] = 14
    quantized_epochs: Annotated[int, Meta(ge=0, le=1000)] = 0
    patience: Annotated[int, Meta(ge=0, le=1000)] = 8
    # The SVM.
    landmarks: Width = 48
    epsilon: Weight = 0.3
    svm_l2: Weight = 1e-4


PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    # The nearest that we have to Tolkkinen's method.
    "plain": {
        "physics": False,
        "self_calibration": False,
        "repeats": 0,
        "reflown_weight": 0.0,
        "loss": "l2",
        "optimizer": "sgd",
        "learning_rate": 0.1,
        "weight_decay": 0.0,
        "l2": 1e-5,
        "dropout": 0.1,
        "batch_norm": True,
    },
}
# Of a pressure altitude's error, the atmosphere leaves little but each aircraft's own offset, which a large network
# would learn by heart. Some aircraft report a wrong height.
PRESSURE_PRESET = {
    "filters": 8,
    "units": 8,
    "epochs": 80,
    "patience": 0,
    "learning_rate": 0.012,
    "weight_decay": 1.0,
    "loss": "huber",
}
# No radar measured it, so these cannot be changed.
NO_RADARS = {"physics": False, "self_calibration": False, "aspect": False, "snr": False}


def load_config(path: Path | None = None, preset: str = "default", altitude: str = RADAR) -> Config:
    """A preset, with the file's settings laid over it."""
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path else {}
        if altitude == PRESSURE:
            settings = PRESSURE_PRESET | settings | NO_RADARS
        return msgspec.convert(PRESETS[preset] | settings, Config)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: {error}. The settings are {', '.join(Config.__struct_fields__)}.") from error
