"""The folder in which a job keeps its unfinished work, so that it can resume after a kill."""

from contextlib import ExitStack
from typing import Self

from schemas.files import storage
from schemas.files.lock import locked


class WorkFolder:
    """Holds the lock on `output`, and a folder under `home` for the job.

    `job` identifies it by its inputs and settings, so that no job takes up another's work.
    """

    def __init__(self, home: str, job: str, output: str) -> None:
        storage.require_writable(output)
        self.home, self._output = home, output
        self._all_jobs, self._job = f"{home}/work", job
        self.path = f"{self._all_jobs}/{job}"
        self.scratch = f"{self.path}/scratch"
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._stack.enter_context(locked(f"{self.home}/lock", self._output))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def start(self) -> None:
        """Clears away the work of other unfinished jobs, and keeps this job's."""
        for job in {name.split("/")[0] for name in storage.names(self._all_jobs)} - {self._job}:
            storage.remove_folder(f"{self._all_jobs}/{job}")

    def clear(self) -> None:
        storage.remove_folder(self._all_jobs)
