"""What every command does around its one function: a quiet terminal and short errors."""

import argparse
import contextlib
import logging
import os
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable, Iterator
from typing import NoReturn

from schemas.errors import UserError

log = logging.getLogger("beamctr")


class Parser(argparse.ArgumentParser):
    """An argument parser whose mistakes are one line, like every other user error."""

    def __init__(self, module: str, description: str | None) -> None:
        super().__init__(f"python -m {module}", description=description, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UserError(message)


def run(main: Callable[[], None]) -> NoReturn:
    """Runs a command and exits: with 2 on a user's mistake, and with 130 on Ctrl-C."""
    log.addHandler(logging.NullHandler())
    status = 0
    try:
        with _own_terminal():
            main()
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        status = 2
    except KeyboardInterrupt:
        print("\ninterrupted; the same command carries on from here", file=sys.stderr)
        sys.stdout.flush()
        os._exit(130)  # A normal exit waits for Beam's worker threads to finish their stage.
    sys.exit(status)


@contextlib.contextmanager
def _own_terminal() -> Iterator[None]:
    """Keeps standard error for our own messages, unless BEAMCTR_VERBOSE is set.

    TensorFlow's C++ logs ignore every setting during start-up, so descriptor 2 itself goes to a
    file. The file stays behind only if the command dies of something unexpected.
    """
    log.setLevel(logging.INFO)
    log.propagate = False
    if os.environ.get("BEAMCTR_VERBOSE"):
        log.addHandler(logging.StreamHandler())
        yield
        return
    descriptor, path = tempfile.mkstemp(prefix="beamctr-", suffix=".log")
    terminal = os.dup(2)
    os.dup2(descriptor, 2)
    logging.basicConfig(stream=sys.stderr)
    logging.captureWarnings(True)
    warnings.simplefilter("ignore")
    sys.stderr = os.fdopen(terminal, "w", buffering=1, errors="backslashreplace")
    log.addHandler(logging.StreamHandler())
    try:
        yield
    except (UserError, OSError, KeyboardInterrupt, SystemExit):
        os.remove(path)
        raise
    except Exception:
        traceback.print_exc()
        sys.exit(f"The libraries' own log is in {path}")
    os.remove(path)
