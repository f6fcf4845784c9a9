"""Puts candidates in order, by their scores."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from schemas.errors import UserError, unknown

Floats = NDArray[np.float32]


class Ranking(NamedTuple):
    """Candidates from the best down: their positions, and their probabilities or weighted sums."""

    order: NDArray[np.intp]
    probabilities: Floats


class Ranker:
    """By the first of the outputs `names`, or by the sum of those that have `weights`."""

    def __init__(
        self, names: list[str], top_k: int | None, weights: Mapping[str, float] | None
    ) -> None:
        weights = {names[0]: 1} if weights is None else weights
        for name in set(weights) - set(names):
            raise UserError(f"weights: {unknown('label', name, names)}")
        if not weights or not all(isinstance(w, Real) and np.isfinite(w) for w in weights.values()):
            raise UserError(f"weights takes a finite number for one or more labels, got {weights}")
        if top_k is not None and not (isinstance(top_k, Integral) and top_k >= 1):
            raise UserError(f"top_k must be at least 1, not {top_k}")
        self._top_k, self._weights = top_k, weights

    def __call__(self, outputs: Mapping[str, Floats]) -> Ranking:
        sums = np.sum([outputs[name] * float(w) for name, w in self._weights.items()], axis=0)
        order = np.argsort(-sums, kind="stable")[: self._top_k]
        return Ranking(order, sums[order])
