"""Turn SIGTERM and Ctrl-C into a request to stop, which a `poll` loop notices at once."""

import os
import signal
from types import FrameType


class StopRequest:
    """Within the `with` block, a signal sets `made` and makes `fileno()` readable, and interrupts nothing."""

    made = False

    def __enter__(self) -> "StopRequest":
        self._read_end, self._write_end = os.pipe()
        self._handlers = {number: signal.signal(number, self._make) for number in (signal.SIGTERM, signal.SIGINT)}
        # Python runs a handler only between instructions, too late if the signal comes just before `poll` blocks.
        os.set_blocking(self._write_end, False)
        self._wakeup = signal.set_wakeup_fd(self._write_end, warn_on_full_buffer=False)
        return self

    def __exit__(self, *_error: object) -> None:
        signal.set_wakeup_fd(self._wakeup)
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        os.close(self._read_end)
        os.close(self._write_end)

    def fileno(self) -> int:
        return self._read_end

    def _make(self, _number: int, _frame: FrameType | None) -> None:
        self.made = True
