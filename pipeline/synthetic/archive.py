"""A synthetic click log with Criteo's shape and a planted signal.

The seed picks the rows. What makes a click is fixed, so a model trained on one seed's rows
predicts another's: an effect per token, a curve per count, and products of pairs of columns.
"""

import os
import shutil
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib import resources
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import yaml
from isal import igzip
from numpy.typing import NDArray

from pipeline import hashing
from schemas.files import storage

BLOCK_ROWS = 100_000
TOKEN_EFFECT, COUNT_EFFECT, PAIR_EFFECT = 0.2, 0.2, 0.28
PAIRS = 10
README = b"Synthetic rows from beamctr, in the layout of Criteo's Display Advertising Challenge.\n"
SHAPE = yaml.safe_load(resources.files(__package__).joinpath("criteo_shape.yaml").read_bytes())

Floats = NDArray[np.float64]


def write_archive(
    path: str, rows: int, seed: int = 0, click_rate: float = 0.2562, drift: float = 0.0
) -> None:
    """Writes a tar.gz of readme.txt, an unlabelled test.txt and `rows` rows of train.txt.

    `drift` is the share of tokens that are replaced by new ones with new effects.
    """
    bias = _bias(click_rate, drift)
    sizes = {"test.txt": round(rows * SHAPE["unlabelled_share"]), "train.txt": rows}

    def block(task: tuple[bool, int, int]) -> tuple[int, bytes]:
        labelled, index, count = task
        random = np.random.default_rng([seed, labelled, index])
        columns, logits = _draw(random, count, drift)
        clicks = random.random(count) < _sigmoid(logits + bias)
        text = _to_text([pa.array(clicks.view(np.int8))] * labelled + columns)
        return len(text), _compress(text)

    with storage.writing(path) as draft, open(draft, "wb") as archive:
        _add_member(archive, "readme.txt", len(README), None)
        for name, count in sizes.items():
            tasks = [
                (name == "train.txt", index, min(BLOCK_ROWS, count - start))
                for index, start in enumerate(range(0, count, BLOCK_ROWS))
            ]
            # A tar header states its member's size, so the compressed body waits in a file.
            with (
                tempfile.TemporaryFile(dir=os.path.dirname(draft)) as body,
                ThreadPoolExecutor(os.cpu_count()) as pool,
            ):
                size = 0
                for length, compressed in pool.map(block, tasks):
                    size += length
                    body.write(compressed)
                _add_member(archive, name, size, body)
        archive.write(_compress(bytes(2 * tarfile.BLOCKSIZE)))


def _add_member(archive: IO[bytes], name: str, size: int, body: IO[bytes] | None) -> None:
    member = tarfile.TarInfo(name)
    member.size = size
    archive.write(_compress(member.tobuf(tarfile.PAX_FORMAT) + (b"" if body else README)))
    if body:
        body.seek(0)
        shutil.copyfileobj(body, archive, 8 << 20)
    archive.write(_compress(bytes(-size % tarfile.BLOCKSIZE)))


def _compress(data: Any) -> bytes:
    return bytes(igzip.compress(data, compresslevel=2, mtime=0))


def _to_text(columns: list[pa.Array]) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    pyarrow.csv.write_csv(pa.table(columns, [str(i) for i in range(len(columns))]), sink, options)
    return sink.getvalue()


def _draw(random: np.random.Generator, rows: int, drift: float) -> tuple[list[pa.Array], Floats]:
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
            keys += (~missing & (hashing.uniform(keys, 0) < drift)) * ((1 << 39) + (1 << 31))
        columns.append(_hex_tokens(keys, index, missing))
        logits += TOKEN_EFFECT * _effect(keys, 1)
        factors.append(_effect(keys, 2))
    for pair in range(PAIRS):
        first, second = (7 * pair + 1) % len(factors), (11 * pair + 18) % len(factors)
        logits += PAIR_EFFECT * factors[first] * factors[second]
    return columns, logits


def _effect(keys: NDArray[np.int64], salt: int) -> Floats:
    """A fixed number for each key, with mean 0 and variance 1."""
    return (hashing.uniform(keys, salt) - 0.5) * 12**0.5


def _hex_tokens(keys: NDArray[np.int64], column: int, missing: NDArray[np.bool_]) -> pa.Array:
    """Eight hexadecimal digits for each key; the scramble is one to one on 32 bits."""
    code = (keys.astype(np.uint32) + np.uint32(column * 0x5BD1E99)) * np.uint32(0x9E3779B1)
    code = (code ^ (code >> np.uint32(15))) * np.uint32(0x85EBCA6B)
    offsets = np.arange(0, 8 * len(keys) + 1, 8, dtype=np.int32)
    buffers = [np.packbits(~missing, bitorder="little"), offsets, code.tobytes().hex().encode()]
    return pa.Array.from_buffers(pa.string(), len(keys), [pa.py_buffer(b) for b in buffers])


def _sigmoid(logits: Floats) -> Floats:
    return 1 / (1 + np.exp(-logits))


def _bias(click_rate: float, drift: float) -> float:
    """The constant that gives the click rate, by Newton's method on a fixed sample."""
    _, logits = _draw(np.random.default_rng(0), BLOCK_ROWS, drift)
    bias = float(np.log(click_rate / (1 - click_rate)) - logits.mean())
    for _ in range(30):
        chance = _sigmoid(logits + bias)
        bias -= (chance.mean() - click_rate) / (chance * (1 - chance)).mean()
    return bias
