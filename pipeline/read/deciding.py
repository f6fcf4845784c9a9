"""Decides, once and from the first rows of the input, how its times and lists are written."""

import dataclasses
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.columns import lists, times, tokens
from pipeline.columns.arrays import whole
from pipeline.columns.wanted import Wanted
from pipeline.inputs.sources import Source
from pipeline.read import rows
from pipeline.read.blocks import Reader
from schemas.format.formats import Formats

SAMPLE_ROWS, SAMPLE_BYTES = 20_000, 4 << 20


def formats(
    wanted: Wanted, sources: list[Source], fitting: bool, max_rows: int | None = None
) -> Formats:
    """The wanted formats, with those that they lack. Only `fitting` decides about lists.

    It reads on for as long as a time column is blank, or its dates read in two ways. One that
    stays so has no format, so that its cells are refused with their lines.
    """
    own = [column for column in wanted.features if column.name not in wanted.optional]
    stamps = [column for column in own if column.holds == "seconds"]
    # A timestamp feature comes last, so that its stricter rule also serves a time role.
    undecided = {c.name: c for c in [*filter(None, [wanted.time]), *stamps] if not c.format}
    listed = [c for c in own if fitting and c.holds == "token" and c.items]
    found, whole_items = dict.fromkeys(undecided, times.ISO), list(wanted.formats.whole_items)
    earlier: dict[str, list[pa.Array]] = {name: [] for name in undecided}
    for table in samples(wanted, sources, max_rows) if undecided or listed else ():
        for column in listed:
            if _has_whole_items(table[column.name], column.separator):
                whole_items.append(column.name)
        listed = []
        for name, column in list(undecided.items()):
            cells = lists.split(table[name], column.separator)[0] if column.items else table[name]
            if pa.types.is_nested(cells.type):
                continue
            text = tokens.as_text(whole(cells))
            sample = pa.concat_arrays([text, *earlier[name]]) if cells.type == text.type else cells
            if spelling := times.detect(
                sample, column, clock=column in stamps or wanted.schema.needs_time
            ):
                found[name] = spelling
                del undecided[name]
            earlier[name] = [*earlier[name][:1], text[:1]]
        if not undecided:
            break
    decided = {"times": wanted.formats.times | found, "whole_items": tuple(whole_items)}
    return wanted.formats.model_copy(update=decided)


def samples(wanted: Wanted, sources: list[Source], max_rows: int | None) -> Iterator[pa.Table]:
    """The input's raw cells, in small tables."""
    reader, seen = Reader(wanted, SAMPLE_ROWS, SAMPLE_BYTES), 0
    for source in sources:
        for block in reader.blocks(dataclasses.replace(source, unlabelled_only=False), []):
            if len(table := rows.raw(block, wanted)):
                yield table
            if max_rows and (seen := seen + len(table)) >= max_rows:
                return


def _has_whole_items(cells: pa.ChunkedArray, separator: str) -> bool:
    """Whether an item could be taken for a list itself."""
    try:
        items = tokens.as_text(lists.split(cells, separator)[0])
    except pa.ArrowException:  # The read job reports a column of the wrong type.
        return False
    bracketed = pa.types.is_nested(cells.type) and pc.starts_with(items, "[").true_count
    return bool(bracketed or lists.holds_separator(items, separator))
