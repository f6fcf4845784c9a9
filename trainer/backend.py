"""Loads Keras on TensorFlow, and seeds it, with no lasting change to the caller's process."""

import contextlib
import importlib
import random
from collections.abc import Iterator

from schemas.errors import UserError
from schemas.terminal import quiet


def load_tensorflow() -> None:
    with quiet.environment(KERAS_BACKEND="tensorflow"):  # TensorFlow may import Keras itself.
        quiet.load_tensorflow()


def load_keras() -> None:
    """Call it before importing any module that imports Keras."""
    load_tensorflow()
    with quiet.environment(KERAS_BACKEND="tensorflow"):
        backend = importlib.import_module("keras").config.backend()
    if backend != "tensorflow":
        raise UserError(f"training needs Keras on TensorFlow, and this process has it on {backend}")


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds the generators that new layers draw from, and then gives the caller's state back."""
    import numpy as np

    python, numpy = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def seed_graph(seed: int) -> None:
    """Seeds the random ops of the function being traced, in place of TensorFlow's global seed."""
    import tensorflow as tf

    tf.compat.v1.get_default_graph().seed = seed
