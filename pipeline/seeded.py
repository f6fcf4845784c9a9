"""Random numbers that follow from a key and a seed, and so are the same in every process."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.columns.arrays import counting_up, text_buffers

Hashes = NDArray[np.uint64]

_FIRST_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)


def mix(keys: NDArray[np.integer], salt: int) -> NDArray[np.uint64]:
    """Scrambles integers with the SplitMix64 finalizer; each salt gives an unrelated hash."""
    state = keys.astype(np.uint64) + np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


def token_hashes(tokens: pa.Array) -> Hashes:
    """64 bits for each text, from eight bytes at a time. Stored state has these as its keys."""
    offsets, data = text_buffers(tokens)
    lengths, padded = np.diff(offsets), np.append(data, np.zeros(8, np.uint8))
    at_byte = np.ndarray(len(data) + 1, "<u8", padded, strides=[1])
    hashes = mix(at_byte[offsets[:-1]] & _FIRST_BYTES[np.minimum(lengths, 8)], 0)
    if len(long := np.flatnonzero(lengths > 8)):
        words = (lengths[long] - 1) // 8
        skipped = 8 * (1 + counting_up(words))
        left = np.minimum(np.repeat(lengths[long], words) - skipped, 8)
        rest = at_byte[np.repeat(offsets[long], words) + skipped] & _FIRST_BYTES[left]
        hashes[long] += np.add.reduceat(mix(rest ^ mix(skipped, 1), 0), np.cumsum(words) - words)
    return hashes + lengths.astype(np.uint64)


def uniform(keys: NDArray[np.integer], salt: int) -> NDArray[np.float64]:
    """A number in [0, 1) for each key."""
    return (mix(keys, salt) >> np.uint64(11)) * 2.0**-53
