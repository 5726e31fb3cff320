"""A recording through the device's engine, to a file of answers."""

import logging
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from trackalt_analysis.recordings import stream_tracks
from trackalt_bridge.csv_writer import ANSWER_HEADER, encode_answers
from trackalt_bridge.feed import PLAIN_FEED, Feed
from trackalt_edge.engine import Engine
from trackalt_edge.model_file import Model

log = logging.getLogger("trackalt")


def correct(model: Model, tracks: Path, out: BinaryIO, feed: Feed = PLAIN_FEED) -> None:
    """Write one CSV row for each update, in the file's order. Memory does not grow with the file."""
    engine, chunks, warned = Engine(model), stream_tracks(tracks, None, model.manifest.training.feed(feed)), set()
    first = next(chunks)  # an unreadable file is refused before anything is written
    out.write(ANSWER_HEADER)
    for updates in chain([first], chunks):
        out.write(encode_answers(engine.answer(updates)))
        for warning in engine.health().warnings:
            if warning not in warned:
                warned.add(warning)
                log.warning(warning)
