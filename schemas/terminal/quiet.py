"""Keeps the libraries' noise, and their changes to the process, away from a Python caller."""

import contextlib
import importlib
import logging
import os
import random
import sys
from collections.abc import Iterator

from schemas.terminal import progress

NOISY = ("apache_beam", "absl", "tensorflow", "optuna")


def _wanted() -> bool:
    """A command keeps the libraries' logs, in a file, and BEAMCTR_VERBOSE shows them."""
    return not (progress.terminal or os.environ.get("BEAMCTR_VERBOSE"))


@contextlib.contextmanager
def environment(**values: str) -> Iterator[None]:
    """Sets environment variables that a library reads as it loads, and then puts them back."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Mutes the libraries' loggers, which would print a worker's traceback for one bad row."""
    with contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())  # Beam draws from it.
        if _wanted():
            guard = logging.NullHandler()  # Beam configures the root logger if it has no handler.
            logging.root.addHandler(guard)
            stack.callback(logging.root.removeHandler, guard)
            for logger in map(logging.getLogger, NOISY):
                stack.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.CRITICAL)
        yield


def load_tensorflow() -> None:
    """Imports TensorFlow without its start-up notices, which ignore every log setting."""
    if "tensorflow" in sys.modules or not _wanted():
        return
    level = os.environ.get("TF_CPP_MIN_LOG_LEVEL", "3")  # Real errors arrive as exceptions.
    with environment(TF_CPP_MIN_LOG_LEVEL=level), open(os.devnull, "wb") as nowhere:
        standard_error = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            importlib.import_module("tensorflow").config.list_physical_devices()
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)
