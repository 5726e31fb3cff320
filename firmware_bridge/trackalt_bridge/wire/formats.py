"""The table of wire formats."""

from trackalt_bridge.wire import frames, jsonl
from trackalt_bridge.wire.asterix import encoder as cat062
from trackalt_bridge.wire.asterix.decoder import AsterixDecoder
from trackalt_bridge.wire.csv import encoder as csv
from trackalt_bridge.wire.csv.decoder import CsvDecoder
from trackalt_bridge.wire.csv.lines import decode_answer
from trackalt_bridge.wire.protocol import AnswerFormat, UpdateFormat

CSV_ANSWERS = AnswerFormat(
    b"\n",
    csv.encode_answers,
    lambda status: b"#" + status + b"\n",
    decode_answer,
    lambda line: line[1:] if line.startswith(b"#") else None,
)
JSONL_ANSWERS = AnswerFormat(b"\n", jsonl.encode_answers, jsonl.encode_status, jsonl.decode_answer, jsonl.decode_status)
FRAME_ANSWERS = AnswerFormat(
    b"\0", frames.encode_answers, frames.encode_status, frames.decode_answer, frames.decode_status
)

# The first line end closes whatever was left unfinished on the line. The header sets a vendor's mapping aside.
CSV = UpdateFormat("csv", b"\n", CsvDecoder, CSV_ANSWERS, csv.encode_updates, b"\n#reset\n" + csv.UPDATE_HEADER)
JSONL = UpdateFormat("jsonl", b"\n", jsonl.JsonlDecoder, JSONL_ANSWERS, jsonl.encode_updates, jsonl.RESET)
FRAMES = UpdateFormat("frames", b"\0", frames.FrameDecoder, FRAME_ANSWERS, frames.encode_updates, frames.RESET)
ASTERIX = UpdateFormat("asterix", b"", AsterixDecoder, CSV_ANSWERS, cat062.encode_updates, b"", dated=False)

FORMATS = {wire.name: wire for wire in (CSV, JSONL, FRAMES, ASTERIX)}
