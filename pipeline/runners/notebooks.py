"""Keeps Beam's interactive mode out of our jobs."""

import contextlib
from collections.abc import Iterator
from unittest import mock


@contextlib.contextmanager
def as_a_script() -> Iterator[None]:
    """Hides IPython from Beam, which has no option for that.

    Under IPython, Beam leaves its temporary folders behind, and imports its DataFrame API, which
    fails with pandas 3.
    """
    with (
        mock.patch("apache_beam.utils.interactive_utils.is_in_ipython", return_value=False),
        mock.patch("apache_beam.pipeline.is_in_ipython", return_value=False),
    ):
        yield
