"""The numeric half of the preprocessing function: scaling and buckets."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_transform as tft

from pipeline.fit.quantiles import Quantiles
from schemas.format.layout import LOG_STEPS, SMALL_INTEGERS, Layout

SCALED_LIMIT = 1e4  # Keeps scores finite where a column's values are near the limits of float32.
FLOAT_MAX = tf.float32.max


def encode(
    inputs: dict[str, tf.Tensor], layout: Layout, chunks: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """The layout's numbers [rows, numbers], and the ids of its bucket fields [rows, fields]."""
    raw = inputs["numbers"]
    if not layout.raw_numbers:
        return tf.identity(raw), tf.cast(raw, tf.int32)
    fills = [np.nan if one.fill is None else one.fill for _, one in layout.raw_numbers]
    statistics = Statistics(inputs, fills, chunks)
    # Products stand in for tf.where, which is several times slower when it broadcasts.
    missing = tf.math.is_nan(raw)
    values = tf.clip_by_value(tf.where(missing, tf.zeros_like(raw), raw), -FLOAT_MAX, FLOAT_MAX)
    absent = tf.cast(missing, tf.float32)
    if not np.isnan(fills).all():
        values += absent * np.nan_to_num(fills).astype(np.float32)
        absent *= np.isnan(fills).astype(np.float32)
    present = 1 - absent
    # A model knows nothing of larger or smaller values, and would extrapolate without bound.
    low, high = statistics.range()
    values = tf.minimum(tf.maximum(values, low), high)

    def scale(form: str, sources: list[int]) -> tf.Tensor:
        if form == "missing":
            return _columns(absent, sources)
        scaled = _scale(form, _columns(values, sources), sources, statistics)
        return tf.clip_by_value(scaled, -SCALED_LIMIT, SCALED_LIMIT) * _columns(present, sources)

    def bucket(form: str, sources: list[int]) -> tf.Tensor:
        chosen = _columns(values, sources)
        if form == "quantile":
            counts = {source: layout.raw_numbers[source][1].quantiles for source in sources}
            above = tf.searchsorted(statistics.boundaries(counts), tf.transpose(chosen), "left")
            index = tf.cast(tf.transpose(above), tf.float32)
        else:
            index = _log_bucket(form, chosen)
        return tf.cast((1 + index) * _columns(present, sources), tf.int32)

    fields = layout.of_kind("bucket")
    scaled = _by_form(scale, layout.numbers) if layout.numbers else raw[:, :0]
    if not fields:
        return scaled, tf.cast(raw[:, :0], tf.int32)
    return scaled, _by_form(bucket, fields) + [field.start for field in fields]


class Statistics:
    """tf.Transform's analyzers, over the counted values of every number at once."""

    def __init__(self, inputs: dict[str, tf.Tensor], fills: list[float], chunks: int) -> None:
        self._count, self._chunks = len(fills), chunks
        sources = inputs["value_columns"]
        fill = tf.gather(tf.constant(fills, tf.float32), tf.maximum(sources, 0))
        values = tf.where(tf.math.is_nan(inputs["values"]), fill, inputs["values"])
        present = (sources >= 0) & ~tf.math.is_nan(values)
        self._values, self._sources = values[present], sources[present]
        self._counts = inputs["value_counts"][present]
        self._cache: dict[str, tuple[tf.Tensor, tf.Tensor]] = {}

    def range(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Each number's minimum and maximum; both are 0 for one that is always missing."""
        if "range" not in self._cache:
            lows = tf.math.unsorted_segment_min(self._values, self._sources, self._count)
            highs = tf.math.unsorted_segment_max(self._values, self._sources, self._count)
            ends = tft.max(tf.stack([-lows, highs])[None], reduce_instance_dims=False)
            low, high = -ends[0], ends[1]  # One analyzer starts sooner than two.
            self._cache["range"] = tuple(tf.where(low <= high, end, 0.0) for end in (low, high))
        return self._cache["range"]

    def moments(self, of_log: bool) -> tuple[tf.Tensor, tf.Tensor]:
        """Each number's mean and standard deviation, or those of its logarithm."""
        values = tf.cast(_signed_log(self._values) if of_log else self._values, tf.float64)
        powers = tf.stack([tf.ones_like(values), values, values * values], axis=1)
        weighted = powers * tf.cast(self._counts, tf.float64)[:, None]
        sums = tf.math.unsorted_segment_sum(weighted, self._sources, self._count)
        count, total, squares = tf.unstack(tft.sum(sums[None], reduce_instance_dims=False), 3, 1)
        mean, mean_square = (tf.math.divide_no_nan(one, count) for one in (total, squares))
        variance = mean_square - mean * mean
        # What is left of a constant column's variance is rounding error.
        deviation = tf.sqrt(tf.where(variance > 1e-14 * mean_square, variance, 0.0))
        return tf.cast(mean, tf.float32), tf.cast(deviation, tf.float32)

    def boundaries(self, buckets: dict[int, int]) -> tf.Tensor:
        """The quantile boundaries of the given numbers, padded with infinity."""
        (boundaries,) = tft.experimental.ptransform_analyzer(
            [self._values, self._sources, self._counts],
            Quantiles(buckets, self._chunks),
            output_dtypes=[tf.float32],
            output_shapes=[[len(buckets), max(buckets.values()) - 1]],
            name="quantiles",
        )
        return boundaries


def _by_form(make: Callable[[str, list[int]], tf.Tensor], outputs: Sequence[Any]) -> tf.Tensor:
    """Makes all outputs of one form together, and puts the columns back in their order."""
    places: dict[str, list[int]] = {}
    for place, output in enumerate(outputs):
        places.setdefault(output.form, []).append(place)
    made = [make(form, [outputs[at].source for at in some]) for form, some in places.items()]
    return _columns(tf.concat(made, axis=1), np.argsort(sum(places.values(), [])).tolist())  # noqa: RUF017


def _columns(tensor: tf.Tensor, chosen: list[int]) -> tf.Tensor:
    is_all = chosen == list(range(tensor.shape[-1]))
    return tensor if is_all else tf.gather(tensor, chosen, axis=-1)


def _signed_log(values: tf.Tensor) -> tf.Tensor:
    return tf.sign(values) * tf.math.log1p(tf.abs(values))


def _scale(form: str, values: tf.Tensor, sources: list[int], statistics: Statistics) -> tf.Tensor:
    if form == "log":
        return _signed_log(values)
    if form in ("z_score", "log_z_score"):
        centre, spread = statistics.moments(of_log=form == "log_z_score")
        values = _signed_log(values) if form == "log_z_score" else values
    else:
        low, high = statistics.range()
        centre, spread = (0 * low, tf.maximum(-low, high)) if form == "max" else (low, high - low)
    spread = tf.where(spread > 0, tf.minimum(spread, FLOAT_MAX), 1.0)
    scaled = (values - _columns(centre, sources)) / _columns(spread, sources)
    if form in ("square", "sqrt"):
        return (tf.square if form == "square" else tf.sqrt)(tf.clip_by_value(scaled, 0.0, 1.0))
    return scaled


def _log_bucket(form: str, values: tf.Tensor) -> tf.Tensor:
    """Buckets in order of value: steps of the logarithm on both sides of the small integers."""
    steps, first, last = LOG_STEPS[form], SMALL_INTEGERS[0], SMALL_INTEGERS[-1]
    log = tf.math.log(tf.maximum(tf.abs(values), 1.0))
    step = tf.minimum(tf.floor(2 * log if form == "log" else log * log), steps - 1)
    whole = tf.clip_by_value(tf.floor(values), first - 1, last + 1)
    beyond = whole - tf.clip_by_value(whole, first, last)  # -1, 0 or 1.
    return steps - first + whole + beyond * step
