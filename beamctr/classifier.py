"""A scikit-learn estimator over `beamctr.fit`."""

import tempfile
import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from numpy.typing import NDArray

from beamctr.fitting import Path, fit
from pipeline.drafting.draft import draft
from pipeline.read.in_memory import as_table
from schemas.schema import Schema
from schemas.yaml_files import parse_yaml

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

    def __init__(
        self, model: Any = "deepfm", schema: Path | Schema | None = None, **settings: Any
    ) -> None:
        self.model, self.schema, self._settings = model, schema, settings

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"model": self.model, "schema": self.schema} | self._settings

    def set_params(self, **params: Any) -> Self:
        self.model, self.schema = params.pop("model", self.model), params.pop("schema", self.schema)
        self._settings = self._settings | params
        return self

    def __getattr__(self, name: str) -> Any:
        if name not in self.__dict__.get("_settings", ()):
            raise AttributeError(f"'Classifier' object has no attribute {name!r}")
        return self._settings[name]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:  # noqa: N803
        rows = _table(X)
        check_consistent_length(range(len(rows)), y, sample_weight)
        if pd.isna(y := column_or_1d(y)).any():
            raise ValueError("y has missing values")
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) != 2:
            raise ValueError(
                f"Only binary classification is supported; y has {len(classes)} classes"
            )
        self.classes_, self.n_features_in_ = classes, rows.num_columns
        rows = rows.append_column(LABEL, [labels])
        schema = self._features(rows).to_dict()
        schema |= {"label": LABEL, "labels": {}, "columns": [], "header": None}
        if sample_weight is not None:
            rows = rows.append_column(WEIGHT, [np.asarray(sample_weight, float)])
            schema["weight"] = WEIGHT
        settings: dict[str, Any] = {"split": "none", "progress": False} | self.get_params()
        settings["schema"] = Schema.parse(schema, "the schema")
        self.predictor_ = fit(rows, **settings)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:  # noqa: N803
        check_is_fitted(self)
        rows = _table(X)
        if _is_matrix(X) and rows.num_columns != self.n_features_in_:
            raise ValueError(
                f"X has {rows.num_columns} features, and had {self.n_features_in_} in fit"
            )
        clicks = self.predictor_.predict(rows).astype(float)
        return np.stack([1 - clicks, clicks], axis=1)

    def predict(self, X: Any) -> NDArray[Any]:  # noqa: N803
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _features(self, rows: pa.Table) -> Schema:
        if self.schema:
            return self.schema if isinstance(self.schema, Schema) else Schema.load(str(self.schema))
        with tempfile.TemporaryDirectory(prefix="beamctr-") as folder:
            pyarrow.parquet.write_table(rows, f"{folder}/X")
            # The caller has chosen the features, so one that predicts y very well is no mistake.
            text = draft(f"{folder}/X", LABEL, keep_all=True)
        schema = Schema.parse(parse_yaml(text, "the draft"), "the draft")
        if unused := sorted(set(rows.column_names) - {LABEL, *schema.input_columns}):
            warnings.warn(f"Classifier cannot learn from the columns {unused}", stacklevel=3)
        return schema


def _is_matrix(rows: Any) -> bool:
    listed = isinstance(rows, list) and all(
        isinstance(row, list | tuple | np.ndarray) for row in rows
    )
    return listed or isinstance(rows, np.ndarray)


def _table(rows: Any) -> pa.Table:
    """Features as a table. The columns of a matrix are named x0, x1 and so on."""
    return as_table(pd.DataFrame(rows).add_prefix("x") if _is_matrix(rows) else rows)
