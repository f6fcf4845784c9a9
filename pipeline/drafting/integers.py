"""Tells ids from quantities among whole numbers.

An id read as a number loses nearly everything, and a count read as an id loses little. So a
column is a number only on evidence.
"""

import numpy as np
from numpy.typing import NDArray

from pipeline.columns.arrays import matches
from pipeline.drafting import names
from pipeline.drafting.sampled import Sampled

Floats = NDArray[np.float64]

FEW_VALUES = 12
FLOAT32_INTEGERS = 2**24
SIGNIFICANT = 5  # Standard deviations.
BINS = 24


def kind(column: Sampled, numbers: Floats) -> tuple[str, str]:
    """The kind of feature, and why. `numbers` are the distinct values, not finite where unread."""
    named = names.whole_numbers(column.name)
    is_pair = np.isfinite(numbers).sum() == 2 and np.ptp(numbers[np.isfinite(numbers)]) == 1
    if named and not (named == "numeric" and is_pair):
        return named, "by its name"
    if matches(column.text, r"^0\d").any():
        return "categorical", "since it has leading zeros"
    read = np.isfinite(numbers)
    values, places = np.unique(numbers[read], return_inverse=True)
    rows, clicks = (
        np.bincount(places, one[read]).astype(float) for one in (column.rows, column.clicks)
    )
    if matches(column.text, r"[^-+\d.]")[read].any():
        return "numeric", "since it is written as an amount"
    if len(values) <= FEW_VALUES:
        return "categorical", "since it has so few values"
    if np.median(np.abs(values)) > FLOAT32_INTEGERS:
        return "categorical", "since its values are so long"
    if _uneven_frequencies(values, rows):
        return "categorical", "since neighbouring values differ so much in frequency"
    trend, scatter = _click_pattern(rows, clicks)
    if scatter > SIGNIFICANT:
        return "categorical", "since neighbouring values differ so much in click rate"
    low, median, high = values[np.searchsorted(np.cumsum(rows) / rows.sum(), [0.01, 0.5, 0.99])]
    if trend > SIGNIFICANT:
        return "numeric", "since the click rate follows its size"
    if median - low < 0.25 * (high - low) and abs(low) < 0.25 * (high - low):
        return "numeric", "since small values are the commonest, as in a count"
    upper_tenth = values[np.searchsorted(np.cumsum(rows) / rows.sum(), 0.9)]
    if rows[rows > 3].sum() < 0.5 * rows.sum() and high - upper_tenth > 0.25 * (high - low):
        return "numeric", "since its values seldom recur, and thin out as they grow"
    return "categorical", "since nothing shows that its size matters"


def _uneven_frequencies(values: Floats, rows: Floats) -> bool:
    """Whether much of the column is values far commoner than those on both sides of them."""
    step = np.gcd.reduce(np.diff(values).astype(np.int64)) or 1
    adjacent = np.diff(values) == step
    before, after = np.append(0, rows[:-1] * adjacent), np.append(rows[1:] * adjacent, 0)
    neighbours = (before + after) / 2
    peaks = rows > 2 * neighbours + 4 * np.sqrt(neighbours + 1)
    peaks[rows.argmax()] = False  # One default, such as 0, may well stand out among quantities.
    others = rows.sum() - rows.max()
    common = rows[rows > 4].sum() - rows.max()
    return bool(peaks.sum() >= 3 and rows[peaks].sum() > max(0.3 * common, 0.2 * others))


def _click_pattern(rows: Floats, clicks: Floats) -> tuple[float, float]:
    """How far the click rate follows a curve over the values, and how far it scatters around it.

    Both are in standard deviations of what chance would give.
    """
    ranks = (np.cumsum(rows) - rows / 2) / rows.sum()
    _, bins = np.unique((ranks * BINS).astype(int), return_inverse=True)
    sizes, rate = np.bincount(bins, rows), clicks.sum() / rows.sum()
    rates = (np.bincount(bins, clicks) + rate) / (sizes + 1)
    if len(sizes) < 3 or not 0 < rate < 1:
        return 0.0, 0.0
    # Chance, or an effect per value, leaves the rates of neighbouring bins unrelated.
    apart = (rates - rate) * np.sqrt(sizes / (rate * (1 - rate)))
    smooth = apart[1:] @ apart[:-1] > 0.4 * (apart @ apart)
    trend = smooth * (apart[1:] @ apart[:-1]) / np.sqrt(len(apart) - 1)
    curve = np.interp(ranks, np.bincount(bins, ranks * rows) / sizes, rates)
    variance = rows * curve * (1 - curve)
    repeated = rows > 1
    excess = (
        (clicks - rows * curve) ** 2 - variance - (clicks - rows * curve) * (1 - 2 * curve)
    ) / variance
    scatter = excess[repeated].sum() / np.sqrt(max(1, 2 * (1 - 1 / rows[repeated]).sum()))
    return float(trend), float(scatter)
