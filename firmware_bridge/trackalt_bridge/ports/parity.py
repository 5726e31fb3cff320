"""Have Linux mark the bytes that arrive with a parity or framing error, and take the marks out of the stream again.

Its other choices hide the damage: dropping the byte turns 1250 into 150, and a zero in its place is valid ASTERIX.
With PARMRK, a bad byte X arrives as FF 00 X, a break as FF 00 00, and a good FF FF.
"""

import re

# The piece that stands for bad bytes. It is longer than any line or frame and ends none, so its record is unreadable.
BAD_BYTES = b"\xff" * 2**13

_MARK = re.compile(rb"(\xff(?:\xff|\x00.|\x00?\Z))", re.DOTALL)


def turn_on_marks(descriptor: int) -> bool:
    """Returns whether they were off, as pyserial leaves them each time that it sets a port up.

    What has arrived until then was not checked, and is discarded.
    """
    import termios

    flags, *others = termios.tcgetattr(descriptor)
    hiding = termios.IGNPAR | termios.IGNBRK | termios.BRKINT | termios.ISTRIP
    wanted = (flags | termios.INPCK | termios.PARMRK) & ~hiding
    if flags != wanted:
        termios.tcsetattr(descriptor, termios.TCSANOW, [wanted, *others])
        termios.tcflush(descriptor, termios.TCIFLUSH)
    return bool(flags != wanted)


class MarkedStream:
    """One terminal's input, however it is split."""

    def __init__(self) -> None:
        self._unfinished = b""

    def pieces(self, data: bytes) -> list[bytes]:
        """The stretches of good bytes, with BAD_BYTES between them."""
        first, *rest = _MARK.split(self._unfinished + data)
        stretches, self._unfinished = [first], b""
        for mark, following in zip(rest[::2], rest[1::2], strict=True):
            if mark == b"\xff\xff":
                stretches[-1] += b"\xff" + following
            elif len(mark) < 3:
                self._unfinished = mark
            elif stretches[-1] or len(stretches) == 1:
                stretches.append(following)
            else:  # a run of bad bytes counts as one
                stretches[-1] = following
        return [piece for stretch in stretches for piece in (BAD_BYTES, stretch) if piece][1:]
