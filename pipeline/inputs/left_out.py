"""Decides which of the files that were found, but not read, are plainly no part of the log."""

import posixpath
import re
from typing import NamedTuple

from schemas.errors import UserError
from schemas.format.manifest import LeftOut

HIDDEN = "is hidden, or a tool's own"
DOCUMENT = "is documentation or code"

_DOCUMENT = re.compile(
    r"^(readme|licen[cs]e|copying|notice|terms|changelog)(\.txt|\.rst)?$"
    r"|\.(md|rst|ya?ml|toml|ini|cfg|pdf|html?|docx?|png|jpe?g|svg|py|ipynb|sh|sql|crc|md5|sha\d*)$",
    re.IGNORECASE,
)
_PACKED = r"(\.(gz|bz2|xz|zst|zstd|lz4|snappy))*$"
_TABLE = re.compile(rf"\.(csv|tsv|psv|parquet|jsonl|ndjson|dat|data){_PACKED}", re.IGNORECASE)
_EMPTY_PART = re.compile(r"part-([mr]-)?\d|\d{6}_\d")  # What an idle task of Spark or Hive writes.


class Unread(NamedTuple):
    """A table that does not fit the schema. Of its `width` columns, `known` are features."""

    name: str
    reason: str
    width: int = 0
    known: int = 0
    unlabelled: bool = False
    harmless: bool = False  # Whatever it looks like.


class UnrelatedError(UserError):
    """A table that does not fit the schema, and may have nothing to do with the log."""

    def __init__(self, unread: Unread) -> None:
        super().__init__(unread)
        self.unread = unread

    def __str__(self) -> str:
        return f"{self.unread.name} {self.unread.reason}"


def by_name(name: str, size: int | None = None) -> str | None:
    """Why a name in a folder or an archive is no table, if it is plainly none."""
    parts = posixpath.normpath(name).split("/")
    if any(part[:1] == "." or (part[:1] == "_" and "=" not in part) for part in parts):
        return HIDDEN
    if size == 0 and _EMPTY_PART.match(parts[-1]):
        return "is empty"
    return DOCUMENT if size is not None and _DOCUMENT.search(parts[-1]) else None


def is_test(name: str) -> bool:
    """Whether a table is named like the unlabelled rows of a contest."""
    return bool(re.search(r"(?<![a-z])test[^/:]*$", name, re.IGNORECASE))


def judged(unread: list[Unread], widths: dict[str, int]) -> list[LeftOut]:
    """Stops at a table that resembles those that were read, whose `widths` are given by name."""
    shapes, read = set(map(_shape, widths)), set(widths.values())
    for table in unread if widths else ():
        if not table.harmless and (_shape(table.name) in shapes or _resembles(table, read)):
            raise UserError(
                f"{table.name} {table.reason}. It may be part of the log; if it is not, move it "
                "or name the log's files with a glob"
            )
    return [LeftOut(name=table.name, reason=table.reason) for table in unread]


def _shape(name: str) -> str:
    """What `day_1.csv` and `day_12.json.gz` have in common."""
    return re.sub(r"\d+(\.[a-z]+$)?", "0", re.sub(_PACKED, "", name, count=1))


def _resembles(table: Unread, widths: set[int]) -> bool:
    if table.width < 2 and not table.unlabelled:
        return bool(_TABLE.search(table.name))
    if table.unlabelled:  # If it is no narrower, its label may only have another name.
        return table.width >= min(widths) and not is_test(table.name)
    slack = 0 if table.known else max(1, table.width // 4)
    return any(abs(table.width - width) <= slack for width in widths)
