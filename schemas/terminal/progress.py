"""How work in progress is shown: notes through a logger, and bars that count rows."""

import logging
import sys
import warnings
from typing import Any, TextIO

log = logging.getLogger("beamctr")
terminal: TextIO | None = None  # Set by a command, whose standard error goes to a file.


def watched() -> bool:
    """Whether somebody is likely to be looking: at a terminal, or at a notebook."""
    return "ipykernel" in sys.modules or sys.stderr.isatty()


def progress_bar(title: str, total: int | None, shown: bool, initial: int = 0) -> Any:
    """A bar that counts rows: a widget in a notebook, and an occasional line in a log file."""
    with warnings.catch_warnings(action="ignore"):  # A notebook without widgets gets plain text.
        from tqdm.auto import tqdm

    return tqdm(
        desc=title,
        total=total,
        initial=initial,
        unit=" rows",
        unit_scale=True,
        disable=not shown,
        file=terminal,
        mininterval=0.2 if (terminal.isatty() if terminal else watched()) else 30,
        miniters=0,
        smoothing=0,
    )
