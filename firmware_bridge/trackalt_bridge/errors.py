"""The one error that a user is meant to read, and how text from a file is made fit for a terminal."""

import re

# Control characters but the tab and the line end, the marks that turn text around, and bytes that were not UTF-8.
_UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """With whatever could steer a terminal escaped as in JSON, so that JSON keeps its meaning."""
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


class InputError(Exception):
    """Unusable input or wrong usage. The message says what, where, and what to do; commands exit with status 2."""

    def __str__(self) -> str:
        return printable(super().__str__())
