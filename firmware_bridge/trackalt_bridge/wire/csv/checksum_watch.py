"""Tell a line that lost its checksum from a sender that has stopped using checksums."""

import logging
import zlib
from collections.abc import Sequence

log = logging.getLogger("trackalt")

# After a checked line, this many readable updates with no checksum are taken for damage.
DISTRUSTED_UPDATES = 100
# Noise leaves about half of the lines that it cuts readable, so it never works the count down. A sender does, as long
# as four in five of its lines are readable.
_SETBACK = 4
_CHECKED_COMMENT = b"#*%08x\n" % zlib.crc32(b"#")


class ChecksumWatch:
    """While `distrust` is above zero, lines need a checksum. It counts lines, so how bytes are split has no effect."""

    def __init__(self) -> None:
        self.distrust = 0
        self._held_header = b""
        self._warned = False

    @property
    def context(self) -> bytes:
        """A line that makes another watch ask for checksums, if this one does."""
        return _CHECKED_COMMENT if self.distrust else b""

    def note_checked(self) -> None:
        self.distrust, self._held_header = DISTRUSTED_UPDATES, b""

    def note_refused(self, readable: bool) -> bytes:
        """Count a line that gave no update. Returns a header that is now to be obeyed, if any."""
        if not self.distrust:
            return b""
        # Lines in the order of a held header may well be unreadable in the present one.
        self.distrust += -1 if readable or self._held_header else _SETBACK
        self.distrust = min(self.distrust, DISTRUSTED_UPDATES)
        if self.distrust:
            return b""
        log.warning("The sender has stopped using checksums. Its updates are answered again, unchecked.")
        header, self._held_header = self._held_header, b""
        return header

    def holds_back(self, header: bytes, names: Sequence[str], present: Sequence[str]) -> bool:
        """Whether a header with no checksum has to wait. Damage alters names or loses them, but never reorders them."""
        if not self.distrust or sorted(names) == sorted(present):
            return False
        if not self._warned:
            log.warning("Ignoring a header with no checksum amid checked lines. Give it one, or send #reset first.")
        self._held_header, self._warned = header, True
        return True
