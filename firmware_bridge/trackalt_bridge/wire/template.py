"""Write records as text in compiled code, from fixed pieces, numbers and an id."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from trackalt_bridge.jit import compiled
from trackalt_bridge.records import TRACK_ID_BYTES, Answers, Updates, track_ids
from trackalt_bridge.wire.decimals import Buffer, put

# The buffer then stays in the processor's cache, and small enough for the allocator to reuse.
_ROWS_PER_CALL = 256
_STRIDE = 16
_IS_PLAIN = np.array([32 <= byte < 127 and byte not in b'"\\<>&' for byte in range(256)])
_NO_IDS = np.zeros((0, TRACK_ID_BYTES), np.uint8)


def pieces(*texts: str) -> Buffer:
    """A row for each text: its length, and then its bytes, with room to copy whole strides."""
    rows = [bytes([len(text)]) + text.encode() for text in texts]
    return np.array(rows, f"S{max(map(len, rows)) + _STRIDE}").view(np.uint8).reshape(len(rows), -1)


@intrinsic
def _copy_stride(_typing: Any, out: Any, at: Any, piece: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stride = context.get_value_type(types.UniTuple(types.uint64, _STRIDE // 8)).as_pointer()
        target, source = (
            builder.gep(context.make_array(signature.args[n])(context, builder, arguments[n]).data, [arguments[n + 1]])
            for n in (0, 2)
        )
        builder.store(builder.load(builder.bitcast(source, stride), align=1), builder.bitcast(target, stride), align=1)

    return types.void(out, types.intp, piece, types.intp), generate


@compiled
def put_piece(out: Buffer, at: int, piece: Buffer) -> int:
    """It may write up to a stride beyond the piece."""
    for done in range(0, piece[0], _STRIDE):
        _copy_stride(out, at + done, piece, 1 + done)  # type: ignore[call-arg]
    out[at + piece[0] + _STRIDE - 1] = 0  # so that a check of the indices covers the strides
    return at + piece[0]


@compiled
def put_id(out: Buffer, at: int, answers: Answers, ids: Buffer, row: int) -> int:
    """From `ids` if there are any, and else the answer's own. Negative if that has to be escaped."""
    id = ids[row] if len(ids) else answers[row].track_id[:]
    for position in range(len(id)):
        if not id[position]:
            break
        if not (len(ids) or _IS_PLAIN[id[position]]):
            return -1
        at = put(out, at, id[position])
    return at


class TextWriter:
    """`write` takes updates, answers, escaped ids, the buffer and any more, and returns the size.

    It returns a negative one if `put_id` does. A record has `most_bytes` at the most, besides its id twice.
    """

    def __init__(self, write: Callable[..., int], most_bytes: int, escape: Callable[[bytes], bytes]) -> None:
        self._write, self._most_bytes, self._escape = write, most_bytes, functools.lru_cache(maxsize=2**12)(escape)

    def __call__(self, updates: Updates, answers: Answers, *more: Any) -> bytes:
        if len(answers) > _ROWS_PER_CALL:
            parts = [slice(at, at + _ROWS_PER_CALL) for at in range(0, len(answers), _ROWS_PER_CALL)]
            return b"".join([self(updates[part], answers[part], *more) for part in parts])
        if (text := self._written(updates, answers, _NO_IDS, more)) is None:
            ids = np.array([self._escape(id) for id in track_ids(answers).tolist()], "S")
            text = self._written(updates, answers, ids.view(np.uint8).reshape(len(ids), -1), more)
        return text or b""

    def _written(self, updates: Updates, answers: Answers, ids: NDArray[np.uint8], more: tuple) -> bytes | None:
        out = np.empty(len(answers) * (self._most_bytes + 2 * ids.shape[1]) + _STRIDE, np.uint8)
        size = self._write(updates, answers, ids, out, *more)
        return out[:size].tobytes() if size >= 0 else None
