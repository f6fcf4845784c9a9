"""Drafts a schema for a log, and checks that it reads the log's rows."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.columns import labels, numerals, times
from pipeline.columns.arrays import distinct, matches, whole
from pipeline.columns.faults import Faults
from pipeline.columns.typed import typed_columns
from pipeline.columns.wanted import Wanted
from pipeline.drafting import label as label_guess
from pipeline.drafting.guessing import guess
from pipeline.drafting.list_guess import joins_ids
from pipeline.drafting.preview import Preview
from pipeline.drafting.sampled import Guess, Sampled
from pipeline.drafting.writing import Draft
from pipeline.inputs.sources import Paths
from schemas.errors import UserError
from schemas.format.formats import UNDECIDED
from schemas.labels import Label

MARKERS = ("?", "N/A", "#N/A", "null", "NULL", "nan", "NaN", r"\N")  # NA and None may be tokens.
MOST_BAD = 0.01  # The share of the rows that a draft may have prepare set aside.
MOST_EXAMPLES = 200


class _Check(NamedTuple):
    """The rows that a draft does not read."""

    rows: int
    by_column: Counter[str]
    examples: list[pa.Table]
    first: str


def draft(
    paths: Paths,
    label: str,
    rows: int = 100_000,
    encoding: str = "utf-8",
    *,
    positive: Sequence[Any] = (),
    keep_all: bool = False,
) -> str:
    """The text of a schema for a log, guessed from a sample of so many `rows`.

    `positive` names the label's values that are clicks. With `keep_all`, columns stay
    that give the label away or count the rows.
    """
    preview = Preview(paths, label, rows, encoding)
    sample = preview.sample()
    drafted = _guess(preview, sample, positive, keep_all)
    check = _check(preview, drafted)
    if check.examples and len(sample) < preview.rows:  # The sample may have missed such rows.
        sample = pa.concat_tables([sample, *check.examples])
        drafted = _guess(preview, sample, positive, keep_all)
        check = _check(preview, drafted)
    allowed = max(1, MOST_BAD * preview.rows)
    if unreadable := [n for n in drafted.guesses if check.by_column[n] > allowed]:
        left_out = Guess(None, "Left out: many of its cells cannot be read.")
        drafted.guesses |= dict.fromkeys(unreadable, left_out)
        check = _check(preview, drafted)
    if check.rows - check.by_column[preview.outline.label] > allowed:
        raise UserError(
            f"{check.rows:,} of {preview.rows:,} rows are malformed; one is {check.first}"
        )
    drafted.bad_rows, drafted.first_bad = check.rows, check.first
    extent = "all" if preview.is_whole else "the first"
    return drafted.text(f"Drafted from {len(sample):,} rows, and reads {extent} {preview.rows:,}.")


def _guess(preview: Preview, sample: pa.Table, positive: Sequence[Any], keep_all: bool) -> Draft:
    outline = preview.outline
    values = {name: distinct(whole(sample[name]))[0] for name in sample.column_names}
    found = {
        marker
        for text in values.values()
        for marker in text.filter(pc.is_in(text, pa.array(MARKERS))).to_pylist()
    }
    missing, decimal = [marker for marker in MARKERS if marker in found], _decimal(values)

    cells = whole(sample[outline.label])
    cells = pc.if_else(pc.is_in(cells, pa.array(missing, pa.string())), "", cells)
    rule, why = label_guess.guess(outline.label, cells, positive, decimal)
    faults, label = Faults(), Label.parse({"column": outline.label} | rule, "the label")
    clicked = labels.values(cells, label, (), decimal, faults) == 1
    labelled = ~faults[0].rows if faults else np.ones(len(sample), bool)
    sample, clicked = sample.filter(labelled), clicked[labelled]

    guesses, blanks = {}, {}
    for name in outline.names:
        if name in values and name != outline.label:
            column = Sampled(name, sample[name], missing, clicked)
            guesses[name] = guess(column, preview.types.get(name, pa.string()), decimal, keep_all)
            blanks[name] = 1 - float(column.present.mean())
        elif name and name != outline.label:
            guesses[name] = Guess(None, "Left out: a schema cannot tell its name from another's.")
    why = f"{why} {clicked.mean():.2%} of rows are clicks.".strip()
    return Draft(outline, rule, why, missing, decimal, guesses, blanks)


def _decimal(values: dict[str, pa.Array]) -> str | None:
    """The decimal sign of the log's numbers, if any of them needs it to be stated."""
    signs, doubtful = set(), list[str]()
    for text in (text for name, text in values.items() if not joins_ids(name, text)):
        marked = text.filter(matches(text, "[.,]"))[:2000]
        if len(marked) and np.isfinite(numerals.from_text(marked, ".")).mean() > 0.9:
            shown, example = numerals.decimal_signs(marked.to_pylist())
            signs |= shown
            if example:  # Beside 5678, the mark in 1,234 is no thousands sign.
                mark, other = (",", ".") if "," in example else (".", ",")
                ungrouped = matches(text, r"^-?\d{4,}$").any()
                doubtful.append(mark if ungrouped or mark == "." else other)
    if signs == {","}:
        return ","
    return None if not doubtful else "." if signs else doubtful[0]


def _check(preview: Preview, drafted: Draft) -> _Check:
    schema = drafted.schema()
    stamps = [c.name for c in schema.inputs if c.holds == "seconds"]
    formats = UNDECIDED.model_copy(update={"times": dict.fromkeys(stamps, times.ISO)})
    wanted = Wanted(schema, True, formats, by_time=True)
    count, by_column, examples, first = 0, Counter[str](), list[pa.Table](), ""
    for table, malformed, first_malformed in preview.tables():
        _, faults = typed_columns(dict(zip(table.column_names, table.columns, strict=True)), wanted)
        first = first or first_malformed
        count += malformed + int(np.logical_or.reduce([fault.rows for fault in faults]).sum())
        for rows, name, reason in faults:
            first = first or f"column {name}: {table[name][int(rows.argmax())].as_py()!r} {reason}"
            if by_column[name] < MOST_EXAMPLES:
                examples.append(preview.as_text(table.take(np.flatnonzero(rows)[:MOST_EXAMPLES])))
            by_column[name] += int(rows.sum())
    return _Check(count, by_column, examples, first)
