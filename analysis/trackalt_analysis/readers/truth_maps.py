"""Choose the columns, offset and datum of each truth log from the [truth] sections. It opens no file."""

import logging
from collections.abc import Collection, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

from trackalt_bridge.columns.column_map import ColumnMap, TruthMap
from trackalt_bridge.columns.mapping import Mapping
from trackalt_bridge.errors import InputError

log = logging.getLogger("trackalt")


class Log(NamedTuple):
    """What the choice goes by."""

    name: str  # its path, or what a message calls a table in memory
    names: Collection[str] | None = None  # the plain names of its columns, if it is a table that can be mapped
    datum: str | None = None  # as its format states it


def truth_map_for(columns: ColumnMap | None, truth_log: Log) -> TruthMap:
    """The sections that are for this log, as one. A model's count only if the user's give it no columns."""
    sections = [each for each in (columns.truths if columns else []) if _is_for(each, truth_log)]
    given = [each for each in sections if each.origin]
    known = [] if any(each.columns for each in given) else [each for each in sections if not each.origin]
    return TruthMap(
        _agreed("columns", given, truth_log) or _agreed("columns", known, truth_log) or {},
        datum=_agreed("datum", given, truth_log) or _agreed("datum", known, truth_log),
        alt_offset_m=_agreed("alt_offset_m", given, truth_log),
        needs_offset=any(each.needs_offset for each in known),
    )


def offset_m(chosen: TruthMap, name: str) -> float | None:
    """What to add to the altitudes of the log called `name`, if the user has said."""
    if chosen.needs_offset and chosen.alt_offset_m is None:
        raise InputError(
            f"{name} needs its altitude offset: the model was trained with one, and an offset holds for one log only. "
            "Give --columns a file with alt_offset_m under [truth]. It may be 0."
        )
    return chosen.alt_offset_m


def require_all_used(columns: ColumnMap | None, logs: Sequence[Log]) -> None:
    """Given every truth log of a command, refuse an offset that may have missed its log, and name idle sections."""
    for section in (each for each in (columns.truths if columns else []) if each.origin):
        served = [each.name for each in logs if _is_for(section, each)]
        if len(served) > 1 and section.alt_offset_m and not section.files and not section.columns:
            raise InputError(
                f"{section.origin} has an offset, but does not say for which of the {len(served)} truth logs. "
                f'Add a line such as files = "{PurePath(served[0]).name}", or files = "*" for all.'
            )
        if served:
            continue
        why = f"no name matches {', '.join(section.files)}" if section.files else "it fits none"
        idle = f"{section.origin} is used by no truth log, as {why}"
        without = [each.name for each in logs if truth_map_for(columns, each).alt_offset_m is None]
        if section.alt_offset_m and without:
            raise InputError(f"{idle}, and {without[0]} gets no offset. Correct that section, or take it out.")
        log.warning("%s.", idle)


def _is_for(each: TruthMap, truth_log: Log) -> bool:
    if each.columns and truth_log.names is None:
        return False
    if each.files and not any(_matches(truth_log.name, pattern) for pattern in each.files):
        return False
    if each.files and each.origin:
        return True  # if its columns do not fit, reading says which are missing
    if each.columns:
        return Mapping("truth", each.columns).fits(truth_log.names or ())
    return each.alt_offset_m is not None or not truth_log.datum


def _matches(name: str, pattern: str) -> bool:
    """From the right, in any letter case. A pattern may also be the very name: DJI's have square brackets."""
    path, pattern = PurePath(name.lower()), pattern.lower()
    return path.match(pattern) or path.match(pattern.replace("[", "[[]"))


def _agreed(setting: str, sections: list[TruthMap], truth_log: Log) -> Any:
    """The one value that the sections give a setting, or None."""
    stated = [(value, each.origin) for each in sections if (value := getattr(each, setting)) not in (None, {})]
    for value, origin in stated[1:]:
        if value != stated[0][0] and not origin:
            raise InputError(f"{truth_log.name} fits two of the model's truth mappings. Give its own with --columns.")
        if value != stated[0][0]:
            raise InputError(
                f"{truth_log.name} fits both {stated[0][1]} and {origin}, which differ in {setting}. "
                'Say in each which logs it is for, as files = "drone-*.csv".'
            )
    return stated[0][0] if stated else None
