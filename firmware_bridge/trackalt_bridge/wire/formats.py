"""The wire formats, by the name that `--format` takes."""

import dataclasses

from trackalt_bridge.wire import frames, jsonl
from trackalt_bridge.wire.asterix import decoder as asterix_reader
from trackalt_bridge.wire.asterix import encoder
from trackalt_bridge.wire.csv import decoder as csv_reader
from trackalt_bridge.wire.csv import encoder as csv_writer
from trackalt_bridge.wire.csv import lines
from trackalt_bridge.wire.protocol import WireFormat

CSV = WireFormat(
    name="csv",
    terminator=b"\n",
    decoder=csv_reader.Decoder,
    encode_answers=csv_writer.encode_answers,
    encode_status=lambda status: b"#" + status + b"\n",
    # The first line end closes whatever was left unfinished on the line. The header sets a vendor's mapping aside.
    reset=b"\n#reset\n" + csv_writer.UPDATE_HEADER,
    encode_updates=csv_writer.encode_updates,
    decode_answer=lines.decode_answer,
    decode_status=lambda line: line[1:] if line.startswith(b"#") else None,
)

JSONL = WireFormat(
    name="jsonl",
    terminator=b"\n",
    decoder=jsonl.Decoder,
    encode_answers=jsonl.encode_answers,
    encode_status=jsonl.encode_status,
    reset=jsonl.RESET,
    encode_updates=jsonl.encode_updates,
    decode_answer=jsonl.decode_answer,
    decode_status=jsonl.decode_status,
)

FRAMES = WireFormat(
    name="frames",
    terminator=b"\0",
    decoder=frames.Decoder,
    encode_answers=frames.encode_answers,
    encode_status=frames.encode_status,
    reset=frames.RESET,
    encode_updates=frames.encode_updates,
    decode_answer=frames.decode_answer,
    decode_status=frames.decode_status,
)

# ASTERIX is answered in CSV lines.
ASTERIX = dataclasses.replace(
    CSV,
    name="asterix",
    decoder=asterix_reader.Decoder,
    reset=b"",
    encode_updates=encoder.encode_updates,
    delimited=False,
    dated=False,
)

FORMATS = {wire.name: wire for wire in (CSV, JSONL, FRAMES, ASTERIX)}
