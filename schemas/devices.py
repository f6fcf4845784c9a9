"""How a process takes its GPUs."""

import contextlib

import tensorflow as tf


def share_gpu_memory() -> None:
    """Has TensorFlow take a GPU's memory as it needs it. By default it takes all of it at once."""
    for gpu in tf.config.list_physical_devices("GPU"):
        with contextlib.suppress(RuntimeError, ValueError):  # The caller has set it up already.
            tf.config.experimental.set_memory_growth(gpu, True)
