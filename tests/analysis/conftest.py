"""Fixtures that the tests of the readers share."""

import itertools

import pytest

from trackalt_analysis.readers.tally import Tally
from trackalt_analysis.readers.truth_reading import read_truth


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Saves text or bytes as a new file."""
    folder, numbers = tmp_path_factory.mktemp("files"), itertools.count()

    def save(content):
        path = folder / f"{next(numbers)}-night1.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read_log(saved):
    """The truth in a log's content, and what was skipped."""

    def read(content, **options):
        return read_truth([saved(content)], tally := Tally(), **options), tally.skipped

    return read
