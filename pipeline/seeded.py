"""Random numbers that follow from a key and a seed, and so are the same in every process."""

import numpy as np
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
