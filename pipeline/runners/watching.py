"""How the launcher follows a job: its tasks' progress and errors, and its end."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from concurrent.futures import Future
from typing import Any

from pipeline.runners.scratch import Scratch
from schemas.errors import StorageError, UserError
from schemas.files import storage
from schemas.terminal.progress import log, progress_bar

POLL_SECONDS = 0.5
LISTING_SHARE = 0.05  # Of the time, however many tasks have reported.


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
        pause = POLL_SECONDS
        while shown and not finished.wait(pause):
            started = time.monotonic()
            with contextlib.suppress(StorageError):  # The tasks will run into it too.
                refresh()
            pause = max(POLL_SECONDS, (time.monotonic() - started) / LISTING_SHARE)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
        if shown:
            refresh()
    finally:
        finished.set()
        watcher.join()
        bar.close()


def wait_for(result: Any, output: str, cancel: Callable[[], None]) -> None:
    """Waits for a cluster's job, and cancels it if we are interrupted or lose the lock on `output`.

    The lock is held until the job has ended, so that it never runs beside its successor.
    """
    waiting: Future[Any] = Future()

    def wait() -> None:
        try:
            waiting.set_result(result.wait_until_finish())
        except Exception as error:
            waiting.set_exception(error)

    threading.Thread(target=wait, daemon=True).start()
    try:
        with _terminating_as_interrupt():
            while not futures.wait([waiting], POLL_SECONDS).done:
                storage.require_lock(output)
    except BaseException:
        log.warning("\nCancelling the job; Ctrl-C stops waiting for that")
        try:
            cancel()
        except Exception as error:
            log.warning("The job may still be running, so cancel it before you go on: %s", error)
        else:
            futures.wait([waiting])
        raise
    if (state := waiting.result()) != "DONE":
        raise StorageError(f"the cluster's job ended as {state}; the same command carries on")


@contextlib.contextmanager
def _terminating_as_interrupt() -> Iterator[None]:
    """Schedulers stop a command with SIGTERM, which would otherwise leave its job running."""
    with contextlib.ExitStack() as stack:
        ours = threading.current_thread() is threading.main_thread()
        if ours and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        yield
