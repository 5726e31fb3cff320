"""One model of each released format, trained on a simulated site. Never regenerate them."""

from pathlib import Path

from trackalt_edge.engine import Engine
from trackalt_edge.manifest import FORMAT_VERSION
from trackalt_edge.model_file import load_model


def test_a_model_of_each_released_format_opens_and_passes_its_self_test():
    for version in range(1, FORMAT_VERSION + 1):
        model = load_model(Path(__file__).with_name(f"format-{version}.trackalt"))
        assert model.manifest.format_version == version
        assert model.test_answers["correction_m"].any()
        Engine(model)
