"""The scratch folder, through which tasks hand on their files, results and errors.

Beam elements are only small descriptions of work. A task's result is a file written last, so a
retried task, or a command run again after a kill, skips whatever is finished. Syncing so
much data would be slow, so a result holds its files' checksums, and a resumed job checks them.
"""

import dataclasses
import json
import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from schemas.errors import StorageError, UserError, is_environmental
from schemas.files import storage
from schemas.files.work import WorkFolder
from schemas.terminal.progress import log

T = TypeVar("T")

_task = threading.local()  # The files that the task on this thread has written.


@dataclasses.dataclass(frozen=True)
class Scratch:
    folder: str
    retries: bool = False  # Whether the runner would try a failed task again.

    def path(self, name: str) -> str:
        return f"{self.folder}/{name}"

    def done(self, stage: str, task: str = "all") -> bool:
        return storage.is_file(self.path(f"results/{stage}/{task}.json"))

    def result(self, stage: str, task: str) -> Any:
        return json.loads(storage.read(self.path(f"results/{stage}/{task}.json")))["result"]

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
        for file in storage.walk(folder):
            if not file.path.endswith(".partial"):
                self.track(file.path)

    def is_whole(self) -> bool:
        """Whether all that an earlier attempt has finished is as it was written."""
        results = [f.path for f in storage.walk(self.path("results")) if f.path.endswith(".json")]
        try:
            records = [json.loads(storage.read(path)) for path in results]
            consumed = {record["consumes"] for record in records}
            return all(
                storage.checksum(self.path(name)) == checksum
                for record in records
                for name, checksum in record["files"].items()
                if not consumed & {name, f"{os.path.dirname(name)}/"}
            )
        except (ValueError, KeyError, TypeError, FileNotFoundError):
            return False

    def attempt(self, task: str, work: Callable[[], T]) -> T | None:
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
        self._save(name, table.schema, table.combine_chunks().to_batches())

    def save_parts(self, name: str, table: pa.Table, part: NDArray[np.uint16], parts: int) -> None:
        """Saves rows by partition, so that `load` can read one partition alone."""
        ordered = table.take(np.argsort(part, kind="stable")).combine_chunks()
        (batch,) = ordered.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]
        sizes = np.bincount(part, minlength=parts)
        slices = zip(np.cumsum(sizes) - sizes, sizes, strict=True)
        self._save(name, table.schema, [batch.slice(start, size) for start, size in slices])

    def load(self, name: str, part: int | None = None) -> pa.Table:
        path = self.path(name)
        with storage.reader(path) if storage.scheme(path) else pa.memory_map(path) as source:
            file = pa.ipc.open_file(source)
            return file.read_all() if part is None else pa.table(file.get_batch(part))

    def _save(self, name: str, schema: pa.Schema, batches: list[pa.RecordBatch]) -> None:
        with (
            storage.writing(self.path(name), durable=False) as draft,
            pa.ipc.new_file(draft, schema) as file,
        ):
            for batch in batches:
                file.write_batch(batch)
        self.track(self.path(name))


def resumed(work: WorkFolder, retries: bool) -> Scratch:
    """A job's scratch folder, with what an earlier attempt finished, unless that is damaged."""
    work.start()
    if not Scratch(work.scratch).is_whole():
        log.info("The interrupted job's work is damaged, so it starts afresh")
        work.clear()
        work.start()
    return Scratch(work.scratch, retries)
