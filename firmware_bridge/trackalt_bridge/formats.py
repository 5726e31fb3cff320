"""The wire formats, by the name that `--format` takes."""

from trackalt_bridge import csv_reader, csv_writer
from trackalt_bridge.wire import WireFormat

CSV = WireFormat(
    terminator=b"\n",
    decoder=csv_reader.Decoder,
    encode_answers=csv_writer.encode_answers,
    encode_status=lambda status: b"#" + status + b"\n",
    reset=b"\n#reset\n",  # the first line end closes whatever was left unfinished on the line
    encode_updates=csv_writer.encode_updates,
    decode_answer=csv_reader.decode_answer,
    decode_status=lambda line: line[1:] if line.startswith(b"#") else None,
)

FORMATS = {"csv": CSV}
