"""The folder in which a job keeps its unfinished work, so that it can resume after a kill."""

import contextlib
import os
import posixpath
from contextlib import ExitStack
from typing import Self

from schemas.errors import StorageError, UserError
from schemas.files import storage
from schemas.files.lock import locked


def jobs(home: str) -> list[str]:
    """The jobs that have unfinished work under `home`."""
    found = storage.entries(f"{home}/work") if storage.is_folder(f"{home}/work") else {}
    return [name for name, file in found.items() if file is None]


class WorkFolder:
    """Holds the lock on `output`, and a folder under `home` for the job.

    `job` identifies it by its inputs and settings, so that no job takes up another's work.
    """

    def __init__(self, home: str, job: str, output: str) -> None:
        storage.require_writable(output)
        self.home, self._output = home, output
        self._all_jobs, self._job = f"{home}/work", job
        self.path = f"{self._all_jobs}/{job}"
        self.scratch, self._clearing = f"{self.path}/scratch", f"{home}/clearing"
        self._stack, self._started = ExitStack(), False
        self._is_new = not storage.scheme(home) and not storage.is_folder(posixpath.dirname(home))

    def __enter__(self) -> Self:
        self._stack.enter_context(locked(f"{self.home}/lock", self._output))
        self._stack.callback(self._remove_if_unused)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        with self._stack:
            # The same command would be refused again, so its work is of no further use.
            if (
                self._started
                and isinstance(error, UserError)
                and not isinstance(error, StorageError)
            ):
                self.give_up()

    def start(self) -> None:
        """Clears away the work of other unfinished jobs, and keeps this job's."""
        self._started = True
        if storage.is_file(self._clearing):
            self.clear()
        if others := set(jobs(self.home)) - {self._job}:
            self._remove_work([f"{self._all_jobs}/{job}" for job in others])

    def clear(self) -> None:
        self._remove_work([self._all_jobs])

    def _remove_work(self, folders: list[str]) -> None:
        """Half-deleted work would look finished, so a mark says that the deleting must go on."""
        if storage.scheme(self.home):  # Local work has checksums, and its disk may be full.
            storage.write(self._clearing, b"")
        for folder in folders:
            storage.remove_folder(folder)
        storage.remove(self._clearing)

    def give_up(self) -> None:
        self.clear()

    def _remove_if_unused(self) -> None:
        """A job that leaves nothing but its lock has no claim on the folder."""
        if not storage.scheme(self.home) and set(storage.names(self.home)) <= {"lock"}:
            storage.remove_folder(self.home)
            if self._is_new:
                with contextlib.suppress(OSError):
                    os.rmdir(os.path.dirname(self.home))
