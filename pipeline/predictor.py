"""Scores rows in this process, with a run's export. It needs no Beam."""

import functools
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.columns.typed import typed_columns
from pipeline.columns.wanted import Wanted
from pipeline.encode import shapley
from pipeline.encode.exported import BATCH_ROWS, Exported, Floats
from pipeline.encode.graph_inputs import Arrays, Columns
from pipeline.enrich.memory import Memory
from pipeline.ranking import Ranker, Ranking
from pipeline.read.in_memory import Given
from schemas.errors import UserError, unknown
from schemas.files import storage
from schemas.format import vocabulary
from schemas.format.manifest import VOCABULARY, Manifest
from schemas.format.outcomes import output_names
from schemas.format.run import EXPORT_EXTRAS, Run, find_export, verified
from schemas.schema import Schema
from schemas.terminal import quiet

CHUNK_ROWS = 128 * BATCH_ROWS


class Predictor:
    """A trained model, for dicts of columns, lists of dicts, Arrow tables and DataFrames.

    Cells are read as the pipeline reads them, and None is a missing value. `run` is a run's folder,
    a store or a bare export, and `schema` names one that differs from its own only in how cells are
    written. The attribute `run` holds a run's metrics.
    """

    def __init__(
        self, run: str | os.PathLike[str], schema: str | os.PathLike[str] | None = None
    ) -> None:
        folder = Run.locate(run)
        export = find_export(folder)
        trained_on = verified(export)
        finished = Run.load(folder) if storage.is_file(f"{folder}/{Run.FILE}") else None
        self._open(export, trained_on, trained_on.reading_schema(schema), finished)

    @quiet.quietly()
    def _open(self, export: str, trained_on: Manifest, schema: Schema, run: Run | None) -> None:
        self.run, self.schema, self.layout = run, schema, trained_on.layout
        self._export, self.trained_on = export, trained_on
        self._wanted = Wanted(schema, False, trained_on.formats)
        self._given = Given(schema, self._wanted.essential + self._wanted.optional)
        self._model = Exported(export, trained_on)
        self._memory = Memory(f"{export}/{EXPORT_EXTRAS}", trained_on, self._model.lookup_joined)

    @property
    def signatures(self) -> Any:
        return self._model.signatures

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the export's files, so it opens on any machine."""
        self._require_unreplaced()
        files = {n: storage.read(f"{self._export}/{n}") for n in storage.names(self._export)}
        return {
            "files": files,
            "schema": self.schema.to_dict(),
            "run": self.run and self.run.to_dict(),
            "changes": self._memory.changes(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        folder = tempfile.mkdtemp(prefix="beamctr-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        for name, content in state["files"].items():
            storage.write(f"{folder}/{name}", content)
        trained_on, run = verified(folder), state["run"]
        schema = Schema.parse(state["schema"], "the pickle")
        self._open(folder, trained_on, schema, run and Run.parse(run, "the pickle"))
        self._memory.restore(*state["changes"])

    def predict(self, rows: Any) -> Any:
        """The probability of a click for each row. A dict of single values is one row.

        For a schema with `labels`, it is a DataFrame with a column for each.
        """
        outputs = self.outputs(rows)
        if self.schema.only_label:
            return next(iter(outputs.values()))
        return pd.DataFrame(outputs, rows.index if isinstance(rows, pd.DataFrame) else None)

    def outputs(self, rows: Any) -> dict[str, Floats]:
        """The same as an array for each output, by its name in the export."""
        return self._predict(self._given.columns(rows))

    def rank(
        self,
        context: Any,
        candidates: Any,
        top_k: int | None = None,
        weights: Mapping[str, float] | None = None,
    ) -> Ranking:
        """Orders candidates. `context` is one row, with the columns that they lack.

        The order is by the first label, or by the sum of the labels that have `weights`.
        """
        ranker = Ranker(output_names(self.schema.labels), top_k, weights)
        columns, row = self._given.columns(candidates), self._given.columns(context, one_row=True)
        if not columns:
            raise UserError("the candidates have none of the model's columns")
        if any(len(values) != 1 for values in row.values()):
            raise UserError("the context must be one row")
        repeats = pa.array(np.zeros(len(next(iter(columns.values()))), np.int32))
        shared = {name: one.take(repeats) for name, one in row.items() if name not in columns}
        return ranker(self._predict(columns | shared))

    def explain(self, rows: Any, label: str | None = None, orders: int = 4) -> pd.DataFrame:
        """Each column's share of each row's logit. With the column "(base)", they add up to it.

        It explains the first label, or the named one; a number in its own units. More `orders` of
        the columns take longer, and divide what several columns do together more evenly.
        """
        model, names = self._model, output_names(self.schema.labels)
        if (label := label or names[0]) not in names or orders < 1:
            raise UserError(
                unknown("label", label, names) if orders > 0 else "orders must be 1 or more"
            )
        binary = label not in self.schema.labels or self.schema.labels[label].binary

        def output(inputs: Arrays) -> NDArray[Any]:
            values = model.outputs([one.astype(float) for one in model.logits(inputs)])[label]
            return np.log(values / np.maximum(1 - values, 1e-16)) if binary else values

        parts = [
            pd.DataFrame(shapley.shares(inputs, self.layout, output, orders))
            for inputs in self._inputs(self._given.columns(rows))
        ]
        found = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
        return found.set_index(rows.index) if isinstance(rows, pd.DataFrame) else found

    def embeddings(self, column: str) -> pd.DataFrame:
        """A row for each token in a column's vocabulary. For `lr`, it is the token's weight."""
        layout, path = self.layout, f"{self._export}/assets/{VOCABULARY}"
        spaces = dict(zip((f.name for f in layout.token_fields), layout.token_spaces, strict=True))
        if column not in spaces:
            raise UserError(unknown("categorical or list feature", column, spaces))
        if layout.spaces[spaces[column]].hashed:
            raise UserError(f"{column} is hashed, so the model does not know its tokens")
        self._require_unreplaced()
        ids = layout.reserved + np.flatnonzero(vocabulary.spaces(path, layout) == spaces[column])
        tokens = pd.Index(list(vocabulary.tokens(path, layout, ids).values()), name=column)
        return pd.DataFrame(self._model.table[ids], tokens)

    def observe(self, rows: Any) -> None:
        """Adds labelled rows to the counts and histories, in this process. The weights stay."""
        if not self.schema.remembers:
            raise UserError("this model has no counts or histories, so it has nothing to observe")
        wanted, given = self._observing
        columns = given.columns(rows)
        events = [
            self._memory.events(*part)
            for part in self._typed(columns, wanted, self.schema.event_columns)
        ]
        if events:
            self._memory.observe({n: pa.concat_tables(one[n] for one in events) for n in events[0]})

    def take_over(self, earlier: "Predictor") -> None:
        """Observes what an earlier version has, from where this one's own state ends."""
        if self.schema.remembers and self.schema.means(earlier.schema):
            self._memory.take_over(earlier._memory)

    def rewind(self) -> None:
        """Forgets the test rows and all that it has observed, so that they can be replayed."""
        self._memory.rewind()

    @functools.cached_property
    def _observing(self) -> tuple[Wanted, Given]:
        schema = self.schema.model_copy(update={"weight": None, "group": None, "key": None})
        wanted = Wanted(schema, True, self.trained_on.formats)
        return wanted, Given(schema, wanted.names)

    def _require_unreplaced(self) -> None:
        gone = not storage.is_folder(self._export)
        if gone or verified(self._export).to_dict() != self.trained_on.to_dict():
            raise UserError(f"{self._export} has been replaced since this model was loaded")

    def _predict(self, columns: dict[str, Any]) -> dict[str, Floats]:
        parts = map(self._model.logits, self._inputs(columns))
        return self._model.outputs([logits for part in parts for logits in part])

    def _inputs(self, columns: dict[str, Any]) -> Iterator[Arrays]:
        for typed, rows in self._typed(columns, self._wanted, self._wanted.essential):
            yield self._model.inputs(self._memory.add_to(typed, rows), rows)

    def _typed(
        self, columns: dict[str, Any], wanted: Wanted, needed: list[str]
    ) -> Iterator[tuple[Columns, int]]:
        """The rows in parts of bounded size, each with its number of rows."""
        if absent := [name for name in needed if name not in columns]:
            raise UserError(f"the rows have no column {absent[0]!r}; None marks a missing value")
        if len(lengths := {len(values) for values in columns.values()}) > 1:
            raise UserError(f"the columns differ in length: {sorted(lengths)}")
        rows = lengths.pop()
        for start in range(0, rows, CHUNK_ROWS):
            raw = (
                columns
                if rows <= CHUNK_ROWS
                else {n: c.slice(start, CHUNK_ROWS) for n, c in columns.items()}
            )
            cells = typed_columns(raw, wanted)
            for wrong, name, reason in cells.faults[:1]:
                row = start + int(wrong.argmax())
                cell = columns[name][row].as_py() if name in columns else None
                raise UserError(f"row {row}, column {name}: {cell!r} {reason}")
            yield cells.columns, min(CHUNK_ROWS, rows - start)
