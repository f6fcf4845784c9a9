"""How work in progress is shown: notes through a logger, and bars that count rows."""

import logging
import sys
from typing import Any, TextIO

from tqdm import tqdm

log = logging.getLogger("beamctr")
terminal: TextIO | None = None  # Set by a command, whose standard error goes to a file.


def progress_bar(title: str, total: int | None, shown: bool, initial: int = 0) -> "tqdm[Any]":
    """A bar that counts rows. In a log file it adds a line only now and then."""
    stream = terminal or sys.stderr
    return tqdm(
        desc=title,
        total=total,
        initial=initial,
        unit=" rows",
        unit_scale=True,
        disable=not shown,
        file=stream,
        mininterval=0.2 if stream.isatty() else 30,
        miniters=0,
        smoothing=0,
    )
