"""Finds the schema's columns among a table's, however their names are spelled."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from pipeline.columns.wanted import Wanted
from pipeline.inputs.left_out import Unread, UnrelatedError
from schemas.errors import UserError, nearest
from schemas.features import MAX_COLUMNS


def match_columns(found: Sequence[str], wanted: Iterable[str], name: str) -> dict[str, int]:
    """Where the wanted columns are, whatever their letter case, spaces, dashes or underscores."""
    if len(found) > MAX_COLUMNS:
        raise UserError(f"{name} has {len(found):,} columns; the limit is {MAX_COLUMNS:,}")
    positions: dict[str, int] = {}
    wanted = list(wanted)
    for spell in str.strip, loosely:
        index: dict[str, list[int]] = {}
        for position in set(range(len(found))) - set(positions.values()):
            index.setdefault(spell(found[position]), []).append(position)
        for column in wanted:
            places = [] if column in positions else index.pop(spell(column), [])
            if len(places) > 1:
                raise UserError(f"{name} has {len(places)} columns named {column!r}")
            if places:
                positions[column] = places[0]
    return positions


def locate(found: Sequence[str], wanted: Wanted, name: str) -> dict[str, int]:
    """Where the wanted columns are among those `found`. It names the first feature that is not."""
    positions = match_columns(found, wanted.names, name)
    required = wanted.essential
    absent = [column for column in required if column not in positions]
    if not absent:
        return positions
    others = [column for at, column in enumerate(found) if at not in positions.values()]
    close = nearest(absent[0], others)
    hint = f" (it has {close!r})" if close else ""
    more = f", nor {len(absent) - 1} more of the schema's; is --schema right?" if absent[1:] else ""
    reason, known = f"has no column {absent[0]!r}{hint}{more}", len(required) - len(absent)
    if known >= len(absent) + (known == 1) or wanted.schema.label.column in positions:
        raise UserError(f"{name} {reason}")
    raise UnrelatedError(Unread(name, reason, len(found), known))


def loosely(name: str) -> str:
    """A name without its letter case, spaces and joining signs."""
    return re.sub(r"[\s_.-]+", "", unicodedata.normalize("NFKC", name).casefold())
