"""Scores rows in this process, with a run's export. It needs no Beam."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline import batch
from pipeline.cells import Cells, Purpose
from schemas import dialect, storage
from schemas.errors import UserError
from schemas.manifest import Run
from schemas.transform import as_tensors, load_saved_model

BATCH_ROWS = 2048
CHUNK_ROWS = 128 * BATCH_ROWS

Floats = NDArray[np.float32]


class Ranking(NamedTuple):
    """Candidates from the likeliest click down: their positions, and their probabilities."""

    order: NDArray[np.intp]
    probabilities: Floats


class Predictor:
    """A trained model, for dicts of columns, lists of dicts, Arrow tables and DataFrames.

    Cells are read as the pipeline reads them, and None is a missing value.
    """

    def __init__(self, run: str | os.PathLike[str]) -> None:
        folder = storage.absolute(run)
        finished = Run.load(folder)
        self.layout = finished.data(folder).layout
        self._columns = self.layout.schema.input_columns
        self._purpose = Purpose(self.layout.schema, training=False)
        self._model = load_saved_model(f"{folder}/{finished.export}")
        # A restored function takes longer to choose its one trace than to run a small batch.
        (self._lookup,) = self._model.transform.lookup_joined.concrete_functions
        (self._logits,) = self._model.row_logits.concrete_functions

    def predict(self, rows: Any) -> Floats:
        """The probability of a click for each row. A dict of single values is one row."""
        return self._predict(self._arrays(self._named(rows)))

    def rank(
        self, context: Mapping[str, Any], candidates: Any, top_k: int | None = None
    ) -> Ranking:
        """Orders candidates. `context` holds one value for each column that they lack."""
        columns = self._arrays(self._named(candidates))
        if not columns:
            raise UserError("the candidates have none of the model's columns")
        count = len(next(iter(columns.values())))
        shared = {
            n: [value] * count for n, value in self._named(context).items() if n not in columns
        }
        probabilities = self._predict(columns | self._arrays(shared))
        order = np.argsort(-probabilities, kind="stable")[:top_k]
        return Ranking(order, probabilities[order])

    def inputs(self, columns: Any, rows: int) -> batch.Arrays:
        """Typed columns with their tokens looked up, for `score`."""
        return batch.row_inputs(columns, rows, self.layout, lambda t: self._lookup(as_tensors(t)))

    def score(self, inputs: batch.Arrays) -> Floats:
        logits = [np.zeros(0, np.float32)]
        for start in range(0, len(inputs["token_ids"]), BATCH_ROWS):
            part = {name: values[start : start + BATCH_ROWS] for name, values in inputs.items()}
            logits.append(self._logits(as_tensors(part)).numpy())
        return np.asarray(np.exp(-np.logaddexp(0, -np.concatenate(logits))))

    def _named(self, rows: Any) -> dict[str, Any]:
        """The columns that the model reads, under the schema's names."""
        if isinstance(rows, list | tuple):
            names = dict.fromkeys(name for row in rows for name in row) or self._columns
            rows = {name: [row.get(name) for row in rows] for name in names}
        keys = list(rows.column_names if isinstance(rows, pa.Table | pa.RecordBatch) else rows)
        if set(keys) <= set(self._columns):
            return {key: rows[key] for key in keys}
        places = dialect.match_columns([str(key) for key in keys], self._columns, "the table")
        return {name: rows[keys[place]] for name, place in places.items()}

    def _arrays(self, columns: dict[str, Any]) -> dict[str, Any]:
        if any(
            isinstance(one, str | bytes) or not hasattr(one, "__len__") for one in columns.values()
        ):
            columns = {name: [value] for name, value in columns.items()}
        arrays = {}
        for name, values in columns.items():
            if isinstance(values, np.ndarray) and values.ndim > 1:
                values = list(values)
            try:
                is_arrow = isinstance(values, pa.Array | pa.ChunkedArray)
                arrays[name] = values if is_arrow else pa.array(values, from_pandas=True)
            except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):  # Mixed, or beyond int64.
                arrays[name] = pa.array([None if v is None or v != v else str(v) for v in values])
        return arrays

    def _predict(self, columns: dict[str, Any]) -> Floats:
        if absent := [name for name in self._columns if name not in columns]:
            raise UserError(f"the rows have no column {absent[0]!r}; None marks a missing value")
        if len(lengths := {len(values) for values in columns.values()}) > 1:
            raise UserError(f"the columns differ in length: {sorted(lengths)}")
        rows, parts = lengths.pop(), [np.zeros(0, np.float32)]
        for start in range(0, rows, CHUNK_ROWS):
            raw = (
                columns
                if rows <= CHUNK_ROWS
                else {n: c.slice(start, CHUNK_ROWS) for n, c in columns.items()}
            )
            cells = Cells(raw, self._purpose)
            for wrong, name, reason in cells.faults[:1]:
                row = start + int(wrong.argmax())
                raise UserError(
                    f"row {row}, column {name}: {columns[name][row].as_py()!r} {reason}"
                )
            parts.append(self.score(self.inputs(cells.columns, min(CHUNK_ROWS, rows - start))))
        return np.concatenate(parts)
