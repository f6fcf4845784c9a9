"""Joins: each row gets the columns of the side table's one row with its key."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.encode.graph_inputs import Columns, Lookup
from pipeline.enrich.addition import NO_KEY, Places, Rows, keys_of
from pipeline.enrich.cells import blank_row, decoded, encoded
from schemas.errors import UserError
from schemas.tables import Join

UNMATCHED = "unmatched"


class SideRows:
    """A table's rows by key. Its `values` end in a row of blanks, for the keys that it lacks."""

    def __init__(self, events: pa.Table) -> None:
        self.events, self.keys = events, pd.Index(np.asarray(events["key"]))
        values = events.drop(["key", "name"])
        self.values = pa.concat_tables([values, blank_row(values.schema)]).combine_chunks()


class Joiner:
    """A side table's rows are its events, and a chunk's distinct keys are its questions."""

    questions_per_row = 1

    def __init__(self, name: str, join: Join, cells: int) -> None:
        self.name, self.join, self.load = name, join, max(1, cells / 4)

    def events(self, columns: Columns) -> pa.Table:
        """From the typed rows of the side table. Those without a key can match no row."""
        names = self.join.by.values()
        keys, values = keys_of(columns, names), {k: decoded(one) for k, one in columns.items()}
        text = pc.binary_join_element_wise(*(values.pop(f"token/{name}") for name in names), ", ")
        return pa.table({"key": keys, "name": text, **values}).filter(keys != NO_KEY)

    def ask(self, rows: Rows) -> tuple[pa.Table, Places]:
        places, keys = pd.factorize(keys_of(rows.columns, self.join.by))
        return pa.table({"key": keys}), places.astype(np.int32)

    def index(self, table: pa.Table, lookup: Lookup) -> SideRows:
        index = SideRows(table.filter(table["name"].is_valid()))
        if not index.keys.is_unique:
            twice = pc.min(index.events["name"].filter(index.keys.duplicated())).as_py()
            raise UserError(
                f"{self.join.table} has several rows with the {', '.join(self.join.by.values())} "
                f"{twice!r}; a joined table takes one row for each key"
            )
        return index

    def answer(self, indexes: Sequence[SideRows], questions: pa.Table) -> pa.Table:
        (index,) = indexes
        found = index.keys.get_indexer(pd.Index(np.asarray(questions["key"])))
        return index.values.take(found % len(index.values)).append_column(UNMATCHED, [found < 0])

    def spread(self, answers: pa.Table, places: Places) -> dict[str, Any]:
        return {name: encoded(answers[name], places) for name in answers.column_names}

    def kept(self, index: SideRows, since: float) -> pa.Table:
        return index.events
