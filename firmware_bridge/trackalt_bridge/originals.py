"""The bytes of CAT062 records, kept from their reading until their answers pass them on."""

from trackalt_bridge.records import Updates

# More than a reader holds at once. Only records that are never answered, such as another tracker's, get so old.
_MOST_KEPT = 2**18
_NUMBERS = 2**32 - 1


class Originals:
    """An update's `original` is its record's number here, or 0."""

    def __init__(self) -> None:
        self._records: list[bytes] = []
        self._first = 0  # how many have come before those

    def add(self, updates: Updates, records: list[bytes]) -> None:
        self._forget(len(self._records) - _MOST_KEPT)
        start = self._first + len(self._records)
        updates["original"] = [number % _NUMBERS + 1 for number in range(start, start + len(records))]
        self._records += records

    def of(self, updates: Updates) -> bytes | None:
        """Their records, end to end, if all have one. Those of earlier updates are forgotten."""
        numbers = updates["original"].tolist()
        if not (numbers and all(numbers)):
            return None
        self._forget((numbers[0] - 1 - self._first) % _NUMBERS)
        return b"".join([self._records[(number - 1 - self._first) % _NUMBERS] for number in numbers])

    def _forget(self, count: int) -> None:
        if count > 0:
            del self._records[:count]
            self._first += count
