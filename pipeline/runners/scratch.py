"""The scratch folder, through which tasks hand on their files, results and errors.

Beam elements are only small descriptions of work. A task's result is a file written last, so a
retried task, or a command run again after a kill, skips whatever is finished. Syncing so
much data would be slow, so a result holds its files' checksums, and a resumed job checks them.
"""

import contextlib
import dataclasses
import itertools
import json
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa

from pipeline.columns.arrays import one_batch
from schemas.errors import StorageError, UserError, is_environmental
from schemas.files import storage
from schemas.files.work import WorkFolder
from schemas.terminal.progress import log

_task = threading.local()  # The files that the task on this thread has written.


@dataclasses.dataclass(frozen=True)
class Scratch:
    folder: str
    retries: bool = False  # Whether the runner would try a failed task again.

    def path(self, name: str) -> str:
        return f"{self.folder}/{name}"

    def done(self, stage: str, task: str = "all") -> bool:
        return storage.is_file(self.path(f"results/{stage}/{task}.json"))

    def results(self, stage: str, tasks: Iterable[str]) -> list[Any]:
        paths = (self.path(f"results/{stage}/{task}.json") for task in tasks)
        return [record["result"] for record in storage.each(self.folder, _read_json, paths)]

    def once(
        self, stage: str, task: str, work: Callable[[], Any], consumes: str | None = None
    ) -> None:
        """Does some work unless it has been done before, and then removes what it `consumes`."""
        if not self.done(stage, task):
            _task.files = {}
            record = {"result": work(), "files": _task.files, "consumes": consumes}
            storage.write(
                self.path(f"results/{stage}/{task}.json"), json.dumps(record), durable=False
            )
        if consumes:
            remove = storage.remove_folder if consumes.endswith("/") else storage.remove
            remove(self.path(consumes).rstrip("/"))

    def track(self, path: str) -> None:
        """Adds a file's checksum to the running task's result. Object stores need none."""
        if not storage.scheme(path) and hasattr(_task, "files"):
            _task.files[os.path.relpath(path, self.folder)] = storage.checksum(path)

    def track_folder(self, folder: str) -> None:
        for file in () if storage.scheme(folder) else storage.walk(folder):
            if not file.path.endswith(".partial"):
                self.track(file.path)

    def is_whole(self) -> bool:
        """Whether all that an earlier attempt has finished is as it was written."""
        if storage.scheme(self.folder):
            return True
        results = [f.path for f in storage.walk(self.path("results")) if f.path.endswith(".json")]
        try:
            records = list(map(_read_json, results))
            consumed = {record["consumes"] for record in records}
            return all(
                storage.checksum(self.path(name)) == checksum
                for record in records
                for name, checksum in record["files"].items()
                if not consumed & {name, f"{os.path.dirname(name)}/"}
            )
        except (ValueError, KeyError, TypeError, FileNotFoundError):
            return False

    def attempt[T](self, task: str, work: Callable[[], T]) -> T | None:
        """Does a task's work, and leaves an error of the user's for the launcher to raise.

        The tasks that follow then do nothing. Beam would print a traceback for each exception, so
        it gets only those that a retry may get past, and our own faults.
        """
        if storage.is_file(self.path("errors/stop")):
            return None
        try:
            return work()
        except Exception as error:
            if not (isinstance(error, UserError) or is_environmental(error)):
                raise
            passing = isinstance(error, StorageError | OSError)
            report = f"errors/{task}.{'storage' if passing else 'user'}"
            storage.write(self.path(report), str(error).encode(errors="replace"), durable=False)
            if passing and self.retries:
                raise
            storage.write(self.path("errors/stop"), b"", durable=False)
            return None

    def tick(self, stage: str, task: str, rows: int) -> None:
        """Reports progress, by a file's name, which reaches the launcher from any runner."""
        storage.write(self.path(f"progress/{stage}/{task}+{rows}"), b"", durable=False)

    def write(self, name: str, content: bytes | str) -> None:
        storage.write(self.path(name), content, durable=False)
        self.track(self.path(name))

    def save(self, name: str, table: pa.Table) -> None:
        self.save_batches(name, iter([one_batch(table)]))

    def save_batches(self, name: str, batches: Iterator[pa.RecordBatch]) -> None:
        """Saves one or more batches, of which it holds one at a time."""
        first = next(batches)
        with (
            storage.writing(self.path(name), durable=False) as draft,
            pa.ipc.new_file(draft, first.schema) as file,
        ):
            for batch in itertools.chain([first], batches):
                file.write_batch(batch)
        self.track(self.path(name))

    def load(self, name: str) -> pa.Table:
        with self._open(name) as file:
            return file.read_all()

    def batches(self, name: str, only: int | None = None) -> list[pa.RecordBatch]:
        """What `save_batches` has saved, or `only` one of them, which is all that is read."""
        with self._open(name, whole=only is None) as file:
            return list(
                map(file.get_batch, range(file.num_record_batches) if only is None else [only])
            )

    @contextlib.contextmanager
    def _open(self, name: str, whole: bool = True) -> Iterator[pa.ipc.RecordBatchFileReader]:
        path = self.path(name)
        if storage.scheme(path) and whole:
            yield pa.ipc.open_file(storage.read(path))
            return
        with storage.reader(path) if storage.scheme(path) else pa.memory_map(path) as source:
            yield pa.ipc.open_file(source)


def _read_json(path: str) -> Any:
    return json.loads(storage.read(path))


def resumed(work: WorkFolder, retries: bool) -> Scratch:
    """A job's scratch folder, with what an earlier attempt finished, unless that is damaged."""
    work.start()
    if not Scratch(work.scratch).is_whole():
        log.info("The interrupted job's work is damaged, so it starts afresh")
        work.clear()
        work.start()
    return Scratch(work.scratch, retries)
