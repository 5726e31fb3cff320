"""Keep native libraries' notes out of the log."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

STANDARD_ERROR = 2


@contextmanager
def native_notes_hidden() -> Iterator[None]:
    """TensorFlow and TFLite write to standard error below Python, and no setting turns that off. Errors still raise."""
    saved = os.dup(STANDARD_ERROR)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), STANDARD_ERROR)
            yield
    finally:
        os.dup2(saved, STANDARD_ERROR)
        os.close(saved)
