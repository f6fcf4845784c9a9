"""Scores rows in this process, with a run's export. It needs no Beam."""

import functools
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.columns.typed import typed_columns
from pipeline.columns.wanted import Wanted
from pipeline.encode.exported import BATCH_ROWS, Exported, Floats
from pipeline.encode.graph_inputs import Columns
from pipeline.enrich.memory import Memory
from pipeline.read.in_memory import Given
from schemas.errors import UserError, unknown
from schemas.files import storage
from schemas.format.manifest import Manifest
from schemas.format.outcomes import output_names
from schemas.format.run import EXPORT_EXTRAS, Run, find_export, verified
from schemas.schema import Schema
from schemas.terminal import quiet

CHUNK_ROWS = 128 * BATCH_ROWS


class Ranking(NamedTuple):
    """Candidates from the best down: their positions, and their probabilities or weighted sums."""

    order: NDArray[np.intp]
    probabilities: Floats


class Predictor:
    """A trained model, for dicts of columns, lists of dicts, Arrow tables and DataFrames.

    Cells are read as the pipeline reads them, and None is a missing value. `run` is a run's folder
    or a bare export, and `schema` names one that differs from its own only in how cells are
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

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the export's files, so it opens on any machine."""
        gone = not storage.is_folder(self._export)
        if gone or verified(self._export).to_dict() != self.trained_on.to_dict():
            raise UserError(f"{self._export} has been replaced since this model was loaded")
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
        outputs = self._predict(self._given.columns(rows))
        if self.schema.only_label:
            return next(iter(outputs.values()))
        return pd.DataFrame(outputs, rows.index if isinstance(rows, pd.DataFrame) else None)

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
        names = output_names(self.schema.labels)
        weights = {names[0]: 1} if weights is None else weights
        for name in set(weights) - set(names):
            raise UserError(f"weights: {unknown('label', name, names)}")
        if not weights or not all(isinstance(w, Real) and np.isfinite(w) for w in weights.values()):
            raise UserError(f"weights takes a finite number for one or more labels, got {weights}")
        if top_k is not None and top_k < 1:
            raise UserError(f"top_k must be at least 1, not {top_k}")
        columns, row = self._given.columns(candidates), self._given.columns(context, one_row=True)
        if not columns:
            raise UserError("the candidates have none of the model's columns")
        if any(len(values) != 1 for values in row.values()):
            raise UserError("the context must be one row")
        repeats = pa.array(np.zeros(len(next(iter(columns.values()))), np.int32))
        shared = {name: one.take(repeats) for name, one in row.items() if name not in columns}
        outputs = self._predict(columns | shared)
        probabilities = np.sum([outputs[name] * float(w) for name, w in weights.items()], axis=0)
        order = np.argsort(-probabilities, kind="stable")[:top_k]
        return Ranking(order, probabilities[order])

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

    def rewind(self) -> None:
        """Forgets the test rows and all that it has observed, so that they can be replayed."""
        self._memory.rewind()

    @functools.cached_property
    def _observing(self) -> tuple[Wanted, Given]:
        schema = self.schema.model_copy(update={"weight": None, "group": None, "key": None})
        wanted = Wanted(schema, True, self.trained_on.formats)
        return wanted, Given(schema, wanted.names)

    def _predict(self, columns: dict[str, Any]) -> dict[str, Floats]:
        model, logits = self._model, []
        for typed, rows in self._typed(columns, self._wanted, self._wanted.essential):
            logits += model.logits(model.inputs(self._memory.add_to(typed, rows), rows))
        return model.outputs(logits)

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
