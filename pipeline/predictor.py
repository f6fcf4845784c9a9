"""Scores rows in this process, with a run's export. It needs no Beam."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.columns.typed import typed_columns
from pipeline.columns.wanted import Wanted
from pipeline.encode import graph_inputs
from pipeline.read.in_memory import Given
from schemas.errors import UserError, unknown
from schemas.files import storage
from schemas.format.manifest import Manifest
from schemas.format.outcomes import output_names, predictions
from schemas.format.run import Run, find_export, verified
from schemas.format.transform import as_tensors, load_saved_model
from schemas.schema import Schema
from schemas.terminal import quiet

BATCH_ROWS = 2048
CHUNK_ROWS = 128 * BATCH_ROWS

Floats = NDArray[np.float32]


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
        self._columns = schema.input_columns
        self._wanted = Wanted(schema, False, trained_on.formats)
        self._given = Given(schema)
        self._model = load_saved_model(export)
        # A restored function takes longer to choose its one trace than to run a small batch.
        (self._lookup,) = self._model.transform.lookup_joined.concrete_functions
        (self._logits,) = self._model.row_logits.concrete_functions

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
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        folder = tempfile.mkdtemp(prefix="beamctr-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        for name, content in state["files"].items():
            storage.write(f"{folder}/{name}", content)
        trained_on, run = verified(folder), state["run"]
        schema = Schema.parse(state["schema"], "the pickle")
        self._open(folder, trained_on, schema, run and Run.parse(run, "the pickle"))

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

    def inputs(self, columns: Any, rows: int) -> graph_inputs.Arrays:
        """Typed columns with their tokens looked up, for `score`."""
        return graph_inputs.row_inputs(
            columns, rows, self.layout, lambda t: self._lookup(as_tensors(t))
        )

    def score(self, inputs: graph_inputs.Arrays) -> dict[str, Floats]:
        """Each output by name."""
        return self._outputs(self._logits_of(inputs))

    def _outputs(self, logits: list[Floats]) -> dict[str, Floats]:
        labels, moments = self.schema.labels, self.trained_on.totals["train"].labels
        joined = np.concatenate([np.zeros(0, np.float32), *logits]).reshape(-1, len(labels))
        return predictions(joined, labels, moments, lambda one: np.exp(-np.logaddexp(0, -one)))

    def _logits_of(self, inputs: graph_inputs.Arrays) -> list[Floats]:
        logits = []
        for start in range(0, len(inputs["token_ids"]), BATCH_ROWS):
            part = {name: values[start : start + BATCH_ROWS] for name, values in inputs.items()}
            logits.append(self._logits(as_tensors(part)).numpy().ravel())
        return logits

    def _predict(self, columns: dict[str, Any]) -> dict[str, Floats]:
        if absent := [name for name in self._columns if name not in columns]:
            raise UserError(f"the rows have no column {absent[0]!r}; None marks a missing value")
        if len(lengths := {len(values) for values in columns.values()}) > 1:
            raise UserError(f"the columns differ in length: {sorted(lengths)}")
        rows, parts = lengths.pop(), []
        for start in range(0, rows, CHUNK_ROWS):
            raw = (
                columns
                if rows <= CHUNK_ROWS
                else {n: c.slice(start, CHUNK_ROWS) for n, c in columns.items()}
            )
            cells = typed_columns(raw, self._wanted)
            for wrong, name, reason in cells.faults[:1]:
                row = start + int(wrong.argmax())
                raise UserError(
                    f"row {row}, column {name}: {columns[name][row].as_py()!r} {reason}"
                )
            parts += self._logits_of(self.inputs(cells.columns, min(CHUNK_ROWS, rows - start)))
        return self._outputs(parts)
