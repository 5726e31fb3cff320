"""The settings to compare, and the model file of each, trained once and kept."""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec
from numpy.lib.recfunctions import repack_fields

from benchmarks.sites import Site
from trackalt import api
from trackalt_edge.model.file import Model, load_model
from trackalt_train import training
from trackalt_train.config import Config
from trackalt_train.run_folder import RUN_FILE, save_run

log = logging.getLogger("trackalt")

# What a setting is tried at when it is zero, which is off.
TYPICAL = {
    "reflown_weight": 0.5,
    "dropout": 0.1,
    "weight_decay": 0.05,
    "l1": 1e-5,
    "l2": 1e-5,
    "max_norm": 2.0,
    "quantized_epochs": 3,
    "patience": 8,
}
LEARNING_RATES = {"sgd": 0.1, "adamw": 0.006}


def switched(base: Config) -> dict[str, Config]:
    """Each switch of `base` thrown in turn, named as the settings file would have it."""
    changes: list[dict[str, Any]] = []
    for field in msgspec.structs.fields(Config):
        value = getattr(base, field.name)
        if field.type is bool:
            changes.append({field.name: not value})
        elif get_origin(field.type) is Literal:
            changes += [{field.name: choice} for choice in get_args(field.type) if choice != value]
        elif field.name in TYPICAL:
            changes.append({field.name: type(value)() if value else TYPICAL[field.name]})
    changes.append(
        {name: 0.0 if base.l1 and base.l2 else getattr(base, name) or TYPICAL[name] for name in ("l1", "l2")}
    )
    for change in changes:
        if "optimizer" in change:
            # A step's decay is the product of the two, and that is kept as it was.
            rate = LEARNING_RATES[change["optimizer"]]
            change |= {"learning_rate": rate, "weight_decay": round(base.weight_decay * base.learning_rate / rate, 6)}
    configs: dict[Config, str] = {}
    for change in changes:
        name = ", ".join(f"{key} = {msgspec.json.encode(value).decode()}" for key, value in change.items())
        configs.setdefault(msgspec.structs.replace(base, **change), name)
    return {name: config for config, name in configs.items()}


@dataclass
class Shelf:
    """Runs and model files, found again by their data, settings and seed. A change of code goes unnoticed."""

    folder: Path
    seed: int

    def model(self, site: Site, config: Config, stages: str | None = None) -> Model:
        """The int8 model, read from its file."""
        digest = hashlib.sha256(msgspec.json.encode([config, self.seed]))
        for records in (site.train, site.truth.points, site.radars):
            digest.update(repack_fields(records).tobytes())  # padding may hold anything
        run = self.folder / digest.hexdigest()[:16]
        path = run / f"{stages or 'chosen'}.trackalt"
        if not path.exists():
            if not (run / RUN_FILE).exists():
                log.info("Training %s.", run)
                trained = training.train(site.train, site.matching, site.truth.datum, site.radars, config, self.seed)
                save_run(trained, run)
            api.convert(run, path, stages)
        return load_model(path)
