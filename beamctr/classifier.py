"""A scikit-learn estimator over `beamctr.fit`."""

import tempfile
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import yaml
from numpy.typing import NDArray

from beamctr.fitting import Path, fit
from pipeline.drafting.draft import draft
from pipeline.read.in_memory import as_table
from schemas.files import storage
from schemas.schema import Schema

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d
except ImportError as error:
    raise ImportError(
        "beamctr.Classifier needs scikit-learn: install the extra [sklearn]"
    ) from error

LABEL, WEIGHT = "beamctr label", "beamctr weight"


class Classifier(ClassifierMixin, BaseEstimator):
    """Predicts one of two classes from a DataFrame, an Arrow table or a matrix.

    Without a `schema`, one is drafted from the rows. `settings` are those of `beamctr.fit`. All
    rows train unless they give a `split`, and `predictor_` is the fitted model.
    """

    def __init__(self, model: Any = "deepfm", schema: Path | None = None, **settings: Any) -> None:
        self.model, self.schema, self._settings = model, schema, settings

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"model": self.model, "schema": self.schema} | self._settings

    def set_params(self, **params: Any) -> Self:
        self.model, self.schema = params.pop("model", self.model), params.pop("schema", self.schema)
        self._settings = self._settings | params
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:  # noqa: N803
        rows = _table(X)
        check_consistent_length(range(len(rows)), y, sample_weight)
        classes, labels = np.unique(column_or_1d(y), return_inverse=True)
        if len(classes) != 2:
            raise ValueError(
                f"Only binary classification is supported; y has {len(classes)} classes"
            )
        self.classes_, self.n_features_in_ = classes, rows.num_columns
        rows = rows.append_column(LABEL, [labels])
        with tempfile.TemporaryDirectory(prefix="beamctr-") as folder:
            schema = self._features(rows, folder).to_dict() | {"label": LABEL, "columns": []}
            schema["header"] = None
            if sample_weight is not None:
                rows = rows.append_column(WEIGHT, [np.asarray(sample_weight, float)])
                schema["weight"] = WEIGHT
            storage.write(f"{folder}/schema.yaml", yaml.safe_dump(schema))
            settings: dict[str, Any] = {"split": "none", "progress": False} | self.get_params()
            settings["schema"] = f"{folder}/schema.yaml"
            self.predictor_ = fit(rows, **settings)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:  # noqa: N803
        check_is_fitted(self)
        clicks = self.predictor_.predict(_table(X)).astype(float)
        return np.stack([1 - clicks, clicks], axis=1)

    def predict(self, X: Any) -> NDArray[Any]:  # noqa: N803
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _features(self, rows: pa.Table, folder: str) -> Schema:
        if self.schema:
            return Schema.load(str(self.schema))
        pyarrow.parquet.write_table(rows, f"{folder}/X")
        # The caller has chosen the features, so one that predicts y very well is no mistake.
        storage.write(f"{folder}/draft.yaml", draft(f"{folder}/X", LABEL, keep_leaks=True))
        return Schema.load(f"{folder}/draft.yaml")


def _table(rows: Any) -> pa.Table:
    """Features as a table. The columns of a matrix are named x0, x1 and so on."""
    is_matrix = isinstance(rows, np.ndarray) or (isinstance(rows, list) and np.ndim(rows) == 2)
    return as_table(pd.DataFrame(rows).add_prefix("x") if is_matrix else rows)
