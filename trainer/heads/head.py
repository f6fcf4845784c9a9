"""The labels' biases and losses."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from schemas.errors import UserError
from schemas.format.manifest import Manifest, Totals
from schemas.format.outcomes import Moments, negatives
from schemas.labels import Label, parents
from trainer.heads.metrics import Errors, Scores
from trainer.heads.results import Results

TARGETS = ("label", "weight", "group")  # The tensors of a record that a head reads.
LARGEST_LOG = -1e-12  # Of a probability, which keeps its logit finite.


class Clicks(NamedTuple):
    """How much the training rows have to teach, which the defaults follow."""

    rows: int
    rate: float


class Head(keras.Layer):
    """Adds each label's bias to a model's outputs, and says how good the resulting logits are.

    Logits are [batch, labels]. That of a label `after` another is the logit of its rate once the
    other has happened, and that of a number is its z-score by the `scales`.

    `totals` describe the `rows` training rows, which hold the share `keep_negatives` of the log's
    negatives. Logits are those of the whole log: only the loss allows for the thinning. One label
    does so by an offset, and several by counting each negative for those that were left out.
    """

    def __init__(
        self,
        labels: dict[str, Label],
        totals: Totals,
        rows: int,
        keep_negatives: float = 1.0,
        scales: Sequence[Moments] = (),
    ) -> None:
        super().__init__(dtype="float32")
        self._labels, self._parents = labels, parents(labels)
        self._keep_negatives, self._reweighs = (
            keep_negatives,
            len(labels) > 1 and keep_negatives < 1,
        )
        self._offset = 0.0 if self._reweighs else -math.log(keep_negatives)
        clicks, others = totals.click_weight, totals.weight - totals.click_weight
        whole = Moments(weight=clicks + others / keep_negatives, total=clicks, squares=clicks)
        self._moments = totals.labels or (whole,)
        self._scales = scales or self._moments
        weight = max(one.weight for one in self._moments) if self._reweighs else totals.weight
        self._mean_weight = weight / rows
        self.binary = tuple(label.binary for label in labels.values())

    def build(self, _: Any) -> None:
        self.biases = [
            self.add_weight(shape=(), initializer=keras.initializers.Constant(self._base(at)))
            for at in range(len(self.binary))
        ]

    def call(self, outputs: list[tf.Tensor]) -> tf.Tensor:
        """A [batch] output for each label, to logits."""
        flat = (tf.reshape(tf.cast(output, tf.float32), [-1]) for output in outputs)
        return tf.stack([one + bias for one, bias in zip(flat, self.biases, strict=True)], axis=1)

    def expected_labels(self, logits: tf.Tensor) -> tf.Tensor:
        """The labels that these logits expect of the training rows, which may be thinned."""
        columns = zip(self._overall(logits), self.binary, self._scales, strict=True)
        expected = [
            tf.sigmoid(one + self._offset) if binary else moments.mean + moments.deviation * one
            for one, binary, moments in columns
        ]
        return tf.stack(expected, axis=1)

    def row_losses(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """Each training row's loss, summed over its labels by their weights: [batch]."""
        terms = []
        for at, (label, logit) in enumerate(
            zip(self._labels.values(), self._overall(logits), strict=True)
        ):
            blank = tf.math.is_nan(labels[:, at])
            value = tf.where(blank, 0.0, labels[:, at])
            if label.binary:
                loss = tf.nn.softplus(logit + self._offset) - value * (logit + self._offset)
            else:
                moments = self._scales[at]
                loss = tf.square(logit - (value - moments.mean) / moments.deviation) / 2
            terms.append(tf.where(blank, 0.0, label.weight * loss))
        return tf.add_n(terms)

    def row_weights(self, targets: dict[str, tf.Tensor]) -> tf.Tensor | float:
        """What each training row counts for, over the mean of that."""
        weights = targets["weight"][:, 0] if "weight" in targets else 1.0
        if self._reweighs:
            thinned = negatives(targets["label"], self._labels)
            weights *= tf.where(thinned, 1 / self._keep_negatives, 1.0)
        return weights / self._mean_weight

    def results(
        self, logits: NDArray[Any], targets: dict[str, NDArray[Any]], split: str
    ) -> Results:
        """What the metrics of a split are computed from."""
        values = targets["label"].reshape(-1, len(self.binary))
        logits, groups = logits.reshape(values.shape), targets.get("group")
        weights = targets.get("weight", np.ones(len(values), np.float32)).ravel()
        if split == "train" and self._keep_negatives < 1:
            thinned = negatives(values, self._labels)
            weights = np.where(thinned, weights / self._keep_negatives, weights)

        def groups_of(rows: NDArray[np.bool_]) -> NDArray[np.int64] | None:
            return None if groups is None else groups.ravel()[rows]

        def scores(at: int, own: NDArray[Any], rows: NDArray[np.bool_]) -> Scores:
            return Scores(own[rows], values[rows, at] > 0, weights[rows], groups_of(rows))

        overall, after = dict[str, Scores | Errors](), {}
        for at, (name, own) in enumerate(zip(self._labels, self._overall(logits), strict=True)):
            known, moments = ~np.isnan(values[:, at]), self._scales[at]
            if self.binary[at]:
                overall[name] = scores(at, np.asarray(own), known)
            else:
                predicted = moments.mean + moments.deviation * own[known].astype(float)
                overall[name] = Errors(
                    predicted,
                    values[known, at],
                    weights[known],
                    moments.deviation,
                    groups_of(known),
                )
            if (parent := self._parents[at]) is not None:
                after[name] = scores(at, logits[:, at], known & (values[:, parent] == 1))
        return Results(self._labels, overall, after)

    def _overall(self, logits: Any) -> list[Any]:
        """Each label's logit over all rows. ESMM multiplies a rate by that of the label before."""
        found: list[Any] = []
        for at, parent in enumerate(self._parents):
            found.append(logits[:, at])
            if parent is not None:
                log = tf.math.log_sigmoid(found[parent]) + tf.math.log_sigmoid(found[at])
                found[at] = log - tf.math.log(-tf.math.expm1(tf.minimum(log, LARGEST_LOG)))
        return found

    def _base(self, at: int) -> float:
        """The logit of a label's base rate."""
        if not self.binary[at]:
            return 0.0
        rate = self._moments[at].mean
        if (parent := self._parents[at]) is not None:
            rate = min(rate / self._moments[parent].mean, 0.99)
        return math.log(rate / (1 - rate))


def head_of(manifest: Manifest) -> Head:
    totals, kept = manifest.totals["train"], manifest.settings.keep_negatives
    return Head(manifest.log_schema.labels, totals, manifest.rows["train"], kept, manifest.scales)


def clicks_of(manifest: Manifest, split: str = "train") -> Clicks:
    """A split's clicks. Numbers alone count as a click in every other row."""
    totals = manifest.totals[split]
    if not any(label.binary for label in manifest.log_schema.labels.values()):
        return Clicks(manifest.rows[split] // 2, 0.5)
    return Clicks(totals.clicks, totals.click_weight / totals.weight if totals.weight else 0)


def require_learnable(manifest: Manifest, folder: str) -> None:
    """Refuses training rows in which a label is always blank, or has only one class."""
    schema, moments = manifest.log_schema, manifest.totals["train"].labels
    for at, (name, label) in enumerate(schema.labels.items()):
        rate = moments[at].mean if moments else clicks_of(manifest).rate
        which = "the label" if schema.only_label else f"the label {name}"
        if moments and not moments[at].weight:
            raise UserError(f"the training rows of {folder} all leave {which} blank")
        if label.binary and not 0 < rate < 1:
            kind = "rows without a click" if rate else "clicks"
            raise UserError(f"the training rows of {folder} have no {kind}; check {which}")
