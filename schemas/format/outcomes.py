"""What the pipeline, the trainer and the export agree on about labels.

Labels are [rows, labels], with NaN for a blank, and so are a model's logits. These functions take
NumPy's arrays and TensorFlow's alike.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from schemas.labels import Label, after_name
from schemas.validation import Settings


class Moments(Settings):
    """A label's weighted sums over the rows that have it, as if none had been thinned out."""

    weight: float
    total: float
    squares: float

    @property
    def mean(self) -> float:
        return self.total / self.weight if self.weight else 0.0

    @property
    def deviation(self) -> float:
        """The standard deviation, or 1 where that is only rounding error."""
        mean_square = self.squares / self.weight if self.weight else 0.0
        variance = mean_square - self.mean**2
        return math.sqrt(variance) if variance > 1e-14 * mean_square else 1.0


def negatives(values: Any, labels: dict[str, Label]) -> Any:
    """The rows in which no binary label is 1, which are those that `keep_negatives` thins."""
    first, *others = (values[:, at] == 1 for at, one in enumerate(labels.values()) if one.binary)
    for other in others:
        first = first | other
    return ~first


def output_names(labels: dict[str, Label]) -> list[str]:
    return [*labels, *(after_name(name, one) for name, one in labels.items() if one.after)]


def predictions(
    logits: Any, labels: dict[str, Label], moments: Sequence[Moments], sigmoid: Callable[[Any], Any]
) -> dict[str, Any]:
    """Each output by name: a probability over all rows, or a number in its own units.

    The logit of a label that comes `after` another is that of its rate once the other has happened.
    """
    outputs, rates = dict[str, Any](), {}
    for at, (name, label) in enumerate(labels.items()):
        if not label.binary:
            outputs[name] = moments[at].mean + moments[at].deviation * logits[:, at]
        elif label.after:
            rates[after_name(name, label)] = rate = sigmoid(logits[:, at])
            outputs[name] = outputs[label.after] * rate
        else:
            outputs[name] = sigmoid(logits[:, at])
    return outputs | rates
