"""An export's functions, called on typed rows."""

from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from pipeline.encode import graph_inputs
from pipeline.encode.graph_inputs import Arrays, Columns
from schemas.format.manifest import Manifest
from schemas.format.outcomes import predictions
from schemas.graph.transform import load_saved_model

BATCH_ROWS = 2048

Floats = NDArray[np.float32]


class Exported:
    def __init__(self, export: str, trained_on: Manifest) -> None:
        self.trained_on, self._labels = trained_on, trained_on.log_schema.labels
        self._model = load_saved_model(export)
        # A restored function takes longer to choose its one trace than to run a small batch.
        (self._lookup,) = self._model.transform.lookup_joined.concrete_functions
        (self._logits,) = self._model.row_logits.concrete_functions
        self.signatures = self._model.signatures

    @property
    def table(self) -> Floats:
        """The embeddings or, if the model has none, its first-order weights."""
        return self._model.weights[0].numpy()

    def lookup_joined(self, tokens: Arrays) -> Arrays:
        return _call(self._lookup, tokens)

    def inputs(self, columns: Columns, rows: int) -> Arrays:
        """Typed columns with their tokens looked up."""
        return graph_inputs.row_inputs(columns, rows, self.trained_on.layout, self.lookup_joined)

    def logits(self, inputs: Arrays) -> list[Floats]:
        logits = []
        for start in range(0, len(inputs["token_ids"]), BATCH_ROWS):
            part = {name: values[start : start + BATCH_ROWS] for name, values in inputs.items()}
            logits.append(_call(self._logits, part).numpy().ravel())
        return logits

    def outputs(self, logits: list[NDArray[Any]]) -> dict[str, Floats]:
        """Each output by name."""
        labels, scales = self._labels, self.trained_on.scales
        joined = np.concatenate([np.zeros(0, np.float32), *logits]).reshape(-1, len(labels))
        return predictions(joined, labels, scales, lambda one: np.exp(-np.logaddexp(0, -one)))


def _call(trace: Any, arrays: Arrays) -> Any:
    """Skips TensorFlow's checks of the arguments, which take as long as a small batch does."""
    tensors = [tf.constant(arrays[name]) for name in sorted(arrays)]
    return trace._call_flat(tensors, trace.captured_inputs)
