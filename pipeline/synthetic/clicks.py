"""Synthetic rows with Criteo's shape and a planted signal.

The seed picks the rows. What makes a click is fixed, so a model trained on one seed's rows
predicts another's: an effect per token, a curve per count, and products of pairs of columns.
"""

from importlib import resources

import numpy as np
import pyarrow as pa
import pyarrow.csv
import yaml
from numpy.typing import NDArray

from pipeline import seeded

TOKEN_EFFECT, COUNT_EFFECT, PAIR_EFFECT = 0.2, 0.2, 0.28
CALIBRATION_ROWS = 100_000

PAIRS = 10


SHAPE = yaml.safe_load(resources.files(__package__).joinpath("criteo_shape.yaml").read_bytes())


Floats = NDArray[np.float64]


def draw(random: np.random.Generator, rows: int, drift: float) -> tuple[list[pa.Array], Floats]:
    """The feature columns of `rows` rows, and the logit of each row before the bias."""
    columns, factors, logits = [], [], np.zeros(rows)
    for index, shape in enumerate(SHAPE["counts"]):
        missing, normal = random.random(rows) < shape["missing"], random.standard_normal(rows)
        counts = np.floor(shape["median"] * np.exp(shape["spread"] * normal)) + shape["low"]
        counts = np.minimum(counts, shape["high"])
        columns.append(pa.array(counts.astype(np.int32), mask=missing))
        level = np.log((counts - shape["low"] + 0.5) / shape["median"]) / shape["spread"]
        level = np.where(missing, -1.0, level)
        logits += COUNT_EFFECT * 1.4 * np.sin(0.8 * level + index)
        factors.append(np.tanh(level) * 1.5)
    for index, shape in enumerate(SHAPE["tokens"]):
        missing, power = random.random(rows) < shape["missing"], 1 - shape["skew"]
        ranks = (1 + random.random(rows) * ((shape["values"] + 1) ** power - 1)) ** (1 / power)
        keys = np.where(missing, 0, ranks.astype(np.int64)) + (index << 40)
        if drift:
            keys += (~missing & (seeded.uniform(keys, 0) < drift)) * ((1 << 39) + (1 << 31))
        columns.append(_hex_tokens(keys, index, missing))
        logits += TOKEN_EFFECT * _effect(keys, 1)
        factors.append(_effect(keys, 2))
    for pair in range(PAIRS):
        first, second = (7 * pair + 1) % len(factors), (11 * pair + 18) % len(factors)
        logits += PAIR_EFFECT * factors[first] * factors[second]
    return columns, logits


def _effect(keys: NDArray[np.int64], salt: int) -> Floats:
    """A fixed number for each key, with mean 0 and variance 1."""
    return (seeded.uniform(keys, salt) - 0.5) * 12**0.5


def _hex_tokens(keys: NDArray[np.int64], column: int, missing: NDArray[np.bool_]) -> pa.Array:
    """Eight hexadecimal digits for each key; the scramble is one to one on 32 bits."""
    code = (keys.astype(np.uint32) + np.uint32(column * 0x5BD1E99)) * np.uint32(0x9E3779B1)
    code = (code ^ (code >> np.uint32(15))) * np.uint32(0x85EBCA6B)
    offsets = np.arange(0, 8 * len(keys) + 1, 8, dtype=np.int32)
    buffers = [np.packbits(~missing, bitorder="little"), offsets, code.tobytes().hex().encode()]
    return pa.Array.from_buffers(pa.string(), len(keys), [pa.py_buffer(b) for b in buffers])


def sigmoid(logits: Floats) -> Floats:
    return 1 / (1 + np.exp(-logits))


def bias_for(click_rate: float, drift: float) -> float:
    """The constant that gives the click rate, by Newton's method on a fixed sample."""
    _, logits = draw(np.random.default_rng(0), CALIBRATION_ROWS, drift)
    bias = float(np.log(click_rate / (1 - click_rate)) - logits.mean())
    for _ in range(30):
        chance = sigmoid(logits + bias)
        bias -= (chance.mean() - click_rate) / (chance * (1 - chance)).mean()
    return bias
