"""Accounts for every table of the input, once its rows are staged."""

import collections
from typing import Any, NamedTuple

import numpy as np

from pipeline.inputs import copies
from pipeline.read import rows
from pipeline.read.blocks import Block
from pipeline.read.chunk import Chunk
from pipeline.read.text.detection import ambiguous_number
from pipeline.runners.scratch import Scratch
from pipeline.seeded import Hashes
from schemas.errors import UserError
from schemas.format.document import fingerprint
from schemas.format.manifest import Table


class Part(NamedTuple):
    """A run of a chunk's typed rows that come from one table."""

    table: str
    start: int
    rows: int
    bad: int
    head: str  # Its share of `copies.Clues`.
    total: int
    width: int
    decimal: str | None
    doubtful: str | None  # A number that reads in two ways, where no other shows the sign.
    lacks: list[str]  # The columns that none of these JSON lines has.
    unused: list[str]  # Their keys that the schema does not name.


def outline(block: Block) -> dict[str, Any]:
    """What a `Part` needs of a block, whose text can then be freed."""
    form: Any = block.form
    return {
        "table": block.name,
        "width": form.width,
        "decimal": form.decimal,
        "doubtful": form.dialect.doubtful if hasattr(form, "dialect") else None,
        "lacks": form.lacks(block.data) if hasattr(form, "lacks") else [],
        "unused": getattr(form, "unused", []),
    }


def parts(outlines: list[dict[str, Any]], parsed: rows.Rows, known: set[str]) -> list[Part]:
    """A part for each block of a chunk. Only those of tables that are not `known` get a head."""
    positions = [row.position for row in parsed.bad]
    bad = np.diff(np.searchsorted(positions, np.cumsum(parsed.counts)), prepend=0)
    good = parsed.counts - bad
    starts = np.cumsum(good) - good
    sizes = np.minimum(good, copies.HEAD_ROWS) * [one["table"] not in known for one in outlines]
    firsts = np.concatenate(
        [start + np.arange(size) for start, size in zip(starts, sizes, strict=True)]
    )
    hashes = copies.row_hashes(parsed.table.take(firsts)) if len(firsts) else firsts
    heads = [head.tobytes().hex() for head in np.split(hashes, np.cumsum(sizes)[:-1])]
    summed = copies.own_columns(parsed.table)[: copies.SUMMED_COLUMNS]
    totals = map(
        np.sum, np.split(copies.row_hashes(parsed.table.select(summed)), starts[1:].tolist())
    )
    counts = zip(starts.tolist(), good.tolist(), bad.tolist(), heads, totals, outlines, strict=True)
    return [
        Part(start=start, rows=count, bad=lost, head=head, total=int(total), **rest)
        for start, count, lost, head, total, rest in counts
    ]


class Account:
    """The parts of each table, from every chunk in input order."""

    def __init__(self, staged: list[tuple[Chunk, list[Part]]], scratch: Scratch) -> None:
        self._scratch = scratch
        self._tables = collections.defaultdict[str, list[tuple[Chunk, Part]]](list)
        for chunk, own in staged:
            for part in own:
                self._tables[part.table].append((chunk, part))
        self._parts = [part for _, own in staged for part in own]

    @property
    def widths(self) -> dict[str, int]:
        return {part.table: part.width for part in self._parts}

    @property
    def decimal(self) -> str | None:
        """The decimal sign of the tables that show one, if they agree."""
        signs = {part.decimal for part in self._parts} - {None}
        return signs.pop() if len(signs) == 1 else None

    def tables(self) -> list[Table]:
        described = []
        for name, own in self._tables.items():
            count, (chunk, first) = sum(part.rows + part.bad for _, part in own), own[0]
            digest, head = fingerprint(first.head, count), fingerprint(first.head)
            total = sum(part.total for _, part in own) % 2**53
            described.append(
                Table(
                    name=name, rows=count, split=chunk.split, digest=digest, head=head, total=total
                )
            )
        return described

    def check(self, decimal: str | None) -> None:
        """Refuses what no single task can see. `decimal` is the sign that tasks fell back on."""
        clues = {
            name: copies.Clues(own[0][1].head, sum(part.total for _, part in own) % 2**64)
            for name, own in self._tables.items()
            if any(part.rows for _, part in own)
        }
        copies.refuse(clues, self._hashes)
        if not decimal and any(part.decimal == "," for part in self._parts):
            for part in self._parts:
                if part.doubtful:
                    raise ambiguous_number(part.table, part.doubtful)
        self._refuse_absent_keys()

    def _refuse_absent_keys(self) -> None:
        """JSON may leave a key out, but not in all tables, nor where another takes its place."""
        lacking = {
            name: set.intersection(*(set(part.lacks) for _, part in own))
            for name, own in self._tables.items()
        }
        unused = {name: set(own[0][1].unused) for name, own in self._tables.items()}
        for column in sorted(set().union(*lacking.values())):
            having = [name for name in lacking if column not in lacking[name]]
            usual = set().union(*(unused[name] for name in having))
            for name in (name for name in lacking if column in lacking[name]):
                if not having or unused[name] - usual:
                    raise UserError(f"{name} has no column {column!r}")

    def _hashes(self, name: str) -> Hashes:
        tables = (self._scratch.load(c.file).slice(p.start, p.rows) for c, p in self._tables[name])
        return np.concatenate([copies.row_hashes(table) for table in tables])
