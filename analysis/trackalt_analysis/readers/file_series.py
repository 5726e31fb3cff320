"""Go through a command's files of one kind: say how far that has come, and refuse too many records early."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from trackalt_analysis import progress
from trackalt_analysis.readers.files import share_read
from trackalt_analysis.readers.sources import files_of
from trackalt_bridge.errors import InputError

# The files' sizes foretell their records once this share of the limit has been read, to within this factor.
FORETELLING_SHARE, FORETELLING_ERROR = 0.02, 1.5


@dataclass(frozen=True)
class Limit:
    most: int
    unit: str


class FileSeries:
    def __init__(self, paths: Iterable[Path], reach: progress.Reach, limit: Limit | None) -> None:
        self._sizes = {path: path.stat().st_size if path.is_file() else 0 for path, _ in files_of(paths)}
        self._reach, self._limit, self._all_bytes = reach, limit, max(sum(self._sizes.values()), 1)
        # Only files of one format can be expected to pack alike.
        self._are_alike = len({path.suffix for path in self._sizes}) == 1
        self._path: Path | None = None
        self._earlier_bytes = self._records = 0

    def note(self, path: Path, records: int) -> None:
        """So many more have been read, from this file."""
        if path != self._path:
            self._earlier_bytes += self._sizes.get(self._path, 0) if self._path else 0
            self._path = path
        self._records += records
        share = min((self._earlier_bytes + share_read(path) * self._sizes.get(path, 0)) / self._all_bytes, 1.0)
        self._reach(share)
        if limit := self._limit:
            foretold = self._are_alike and share and self._records > FORETELLING_SHARE * limit.most
            if self._records > limit.most:
                raise _refusal(limit, f"the files hold over {limit.most:,}")
            if foretold and (expected := self._records / share) > FORETELLING_ERROR * limit.most:
                raise _refusal(limit, f"by their sizes, the files hold about {float(f'{expected:.2g}'):,.0f}")


def _refusal(limit: Limit, found: str) -> InputError:
    return InputError(f"{found} {limit.unit}, and this command takes at most {limit.most:,}. Give fewer days.")


@contextmanager
def file_series(title: str, paths: Iterable[Path], limit: Limit | None = None) -> Iterator[FileSeries]:
    with progress.step(title) as reach:
        yield FileSeries(paths, reach, limit)
