"""Hashes that are the same in every process, for seeded choices and for partitions."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def mix(keys: NDArray[np.integer], salt: int) -> NDArray[np.uint64]:
    """Scrambles integers with the SplitMix64 finalizer; each salt gives an unrelated hash."""
    state = keys.astype(np.uint64) + np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


def uniform(keys: NDArray[np.integer], salt: int) -> NDArray[np.float64]:
    """A number in [0, 1) for each key."""
    return (mix(keys, salt) >> np.uint64(11)) * 2.0**-53


def text_buffers(tokens: pa.Array) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """A view of a string array: where each token starts, from 0, and all their bytes."""
    _, offset_buffer, data = tokens.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(tokens) + 1, 4 * tokens.offset)
    return offsets - offsets[0], np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]


def partition(tokens: pa.Array, parts: int) -> NDArray[np.uint16]:
    """A partition number for each token."""
    offsets, data = text_buffers(tokens)
    # Neighbouring bytes are multiplied, so that long tokens with one prefix still spread.
    terms = np.append(data, np.uint8(0)).astype(np.uint32) + np.uint32(0x9E3779B9)
    following = np.roll(terms, -1)
    following[offsets[1:] - 1] = 1
    terms *= terms * following
    terms[-1] = 0  # The spare byte, at which empty tokens at the end start.
    sums = np.add.reduceat(terms, offsets[:-1], dtype=np.uint32) * (np.diff(offsets) > 0)
    return (mix(sums, 0) % np.uint64(parts)).astype(np.uint16)
