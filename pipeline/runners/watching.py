"""How the launcher learns of its tasks' progress and errors, through the scratch folder."""

import contextlib
import threading
from collections.abc import Iterator

from pipeline.runners.scratch import Scratch
from schemas.errors import StorageError, UserError
from schemas.files import storage
from schemas.terminal.progress import progress_bar

POLL_SECONDS = 0.5


@contextlib.contextmanager
def relaying_errors(scratch: Scratch) -> Iterator[None]:
    """Raises the error that a task has left, in place of any from the runner."""
    storage.remove_folder(scratch.path("errors"))
    try:
        yield
    except Exception as error:
        _raise_reported(scratch)
        for cause in "No space left on device", "File too large", "Disk quota exceeded":
            if cause in str(error):  # The report itself could not be written.
                raise StorageError(f"cannot write {scratch.folder}: {cause}") from None
        raise
    if storage.is_file(scratch.path("errors/stop")):
        _raise_reported(scratch)


def _raise_reported(scratch: Scratch) -> None:
    reports = [file.path for file in storage.walk(scratch.path("errors"))]
    for suffix, kind in (".user", UserError), (".storage", StorageError):
        for report in (path for path in reports if path.endswith(suffix)):
            raise kind(storage.read(report).decode()) from None


@contextlib.contextmanager
def showing_progress(
    scratch: Scratch, stage: str, total: int | None, shown: bool
) -> Iterator[None]:
    """Shows the rows that a stage's tasks have ticked, and their rate."""
    finished = threading.Event()
    bar = progress_bar(stage, total, shown)

    def refresh() -> None:
        ticks = storage.names(scratch.path(f"progress/{stage}"))
        bar.update(sum(int(name.split("+")[1]) for name in ticks if "+" in name) - bar.n)

    def watch() -> None:
        while shown and not finished.wait(POLL_SECONDS):
            with contextlib.suppress(OSError):  # A file was renamed during the listing.
                refresh()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
        refresh()
    finally:
        finished.set()
        watcher.join()
        bar.close()
