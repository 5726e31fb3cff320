import re
import tomllib
from pathlib import Path

import msgspec
import numpy as np
import pytest

from trackalt_bridge.errors import InputError
from trackalt_edge.estimation.estimator import ESTIMATE
from trackalt_train.config import Config, load_config
from trackalt_train.networks.emphasis import EMPHASIS
from trackalt_train.networks.fit import Lesson, NetworkTrainer


def test_the_manual_gives_every_setting_with_its_default():
    page = (Path(__file__).parents[2] / "docs/reference/commands.md").read_text()
    section = page.split("### Training settings")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `(\w+)` \| `(.+?)` \|", section, re.MULTILINE)
    assert tomllib.loads("\n".join(f"{name} = {value}" for name, value in rows)) == msgspec.structs.asdict(Config())


@pytest.mark.parametrize(
    ("text", "cause"), [("dropuot = 0.1", "dropuot"), ("dropout = 2", "dropout"), ("loss = l2", "line 1")]
)
def test_a_wrong_setting_is_named(tmp_path, text, cause):
    (tmp_path / "settings.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_config(tmp_path / "settings.toml")


@pytest.mark.parametrize(
    "settings",
    [
        {"loss": "huber", "l1": 1e-5, "l2": 1e-5, "max_norm": 0.9, "quantized_epochs": 2, "pooling": "max"},
        {
            "optimizer": "sgd",
            "learning_rate": 0.1,
            "weight_decay": 0,
            "batch_norm": True,
            "dropout": 0.1,
            "pooling": "average",
        },
    ],
    ids=str,
)
def test_each_training_method_learns_from_the_past_of_a_track(settings):
    random, config = (
        np.random.default_rng(0),
        Config(filters=8, units=8, epochs=6, **{"learning_rate": 0.02} | settings),
    )
    estimates = np.zeros(100_000, ESTIMATE)
    estimates["slot"], estimates["sigma_m"], estimates["first_step"][::500] = 1, 1.0, True
    inputs, emphasis = random.uniform(-1, 1, (len(estimates), 3)).astype(np.float32), np.ones(len(estimates), EMPHASIS)
    emphasis["miss_cost"] = 0
    lesson = Lesson.of(inputs, estimates, 2.0 * (inputs[:, 0] + np.roll(inputs[:, 1], 2)), emphasis, 1.0)
    trainer = NetworkTrainer(3, config)
    trainer.network.set_weights(trainer.fit(lesson, lesson, random, 1.0, None)[0])
    wanted = lesson.targets[:500, 3]
    assert np.std(trainer.network(inputs[None, :500]).numpy()[0, :, 0] - wanted) < 0.5 * wanted.std()
    if config.max_norm:
        assert (
            np.linalg.norm(trainer.network.affine(trainer.network.hidden).kernel, axis=0).max()
            <= config.max_norm + 1e-4
        )
