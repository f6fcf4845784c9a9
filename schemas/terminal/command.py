"""What every command does around its one function: a quiet terminal and short errors."""

import argparse
import atexit
import gc
import io
import logging
import os
import sys
import tempfile
from collections.abc import Callable, Container, Iterable
from typing import Any, NoReturn, cast

from schemas.errors import UserError, is_environmental
from schemas.terminal import progress
from schemas.terminal.progress import log
from schemas.validation import Settings


class Parser(argparse.ArgumentParser):
    """An argument parser whose mistakes are one line, like every other user error."""

    def __init__(self, name: str, description: str | None) -> None:
        super().__init__(name, description=description, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UserError(message)

    def add_settings(self, settings: type[Settings], *, but: Container[str] = ()) -> list[str]:
        """Adds a flag for each setting that has a description, and returns their names."""
        flags = {field.alias or name: field for name, field in settings.model_fields.items()}
        names = [name for name, field in flags.items() if field.description and name not in but]
        for name in names:
            field = flags[name]
            usual = (
                "" if field.is_required() or not field.default else f" (default: {field.default})"
            )
            self.add_argument(f"--{name}", help=f"{field.description}{usual}")
        return names


def given(flags: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    """The values of those of the named flags that the user typed."""
    return {name: value for name in names if (value := getattr(flags, name)) is not None}


def run(main: Callable[[], None]) -> NoReturn:
    """Runs a command and exits: with 2 on a user's mistake, and with 130 on Ctrl-C.

    TensorFlow's C++ logs ignore every setting during start-up, so standard error itself goes to a
    file, unless BEAMCTR_VERBOSE is set. The file stays only if something unexpected fails.
    """
    progress.terminal = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    descriptor, path = tempfile.mkstemp(prefix="beamctr-", suffix=".log")
    if not os.environ.get("BEAMCTR_VERBOSE"):
        os.dup2(descriptor, 2)
    log.addHandler(logging.StreamHandler(progress.terminal))
    log.setLevel(logging.INFO)
    log.propagate = False
    gc.set_threshold(50_000)  # The default rescans TensorFlow's objects all through its import.
    sys.setswitchinterval(0.0005)  # A thread that is back from Arrow gets the GIL this soon.
    cast(io.TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8", errors="backslashreplace")
    status = 0
    try:
        main()
        sys.stdout.flush()
    except SystemExit as ending:
        status = ending.code if isinstance(ending.code, int) else int(bool(ending.code))
    except KeyboardInterrupt:
        log.error("\ninterrupted; the same command carries on from here")
        status = 130
    except BrokenPipeError:  # Whatever read our output, such as `head`, has had enough.
        os.dup2(descriptor, 1)
        status = 141
    except Exception as error:
        if not (isinstance(error, UserError) or is_environmental(error)):
            log.exception("beamctr failed unexpectedly. The libraries' own log is in %s", path)
            sys.exit(1)
        log.error("error: %s", error)
        status = 2
    os.remove(path)
    sys.stdout.flush()
    if status != 130:
        atexit._run_exitfuncs()  # Stops any job server, and removes temporary folders.
    os._exit(status)  # A normal exit waits for Beam's threads, and unloads TensorFlow for seconds.
