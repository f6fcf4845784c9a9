"""The scratch folder, through which tasks hand on their files, results and errors.

Beam elements are only small descriptions of work. A task's result is a file written last, so a
retried task, or a command run again after a kill, skips whatever is finished.
"""

import contextlib
import dataclasses
import json
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from schemas.errors import StorageError, UserError
from schemas.files import storage
from schemas.terminal.progress import progress_bar

POLL_SECONDS = 0.5


@dataclasses.dataclass(frozen=True)
class Scratch:
    folder: str

    def path(self, name: str) -> str:
        return f"{self.folder}/{name}"

    def done(self, stage: str, task: str = "all") -> bool:
        return storage.is_file(self.path(f"results/{stage}/{task}.json"))

    def finish(self, stage: str, task: str = "all", result: Any = None) -> None:
        storage.write(self.path(f"results/{stage}/{task}.json"), json.dumps(result))

    def result(self, stage: str, task: str) -> Any:
        return json.loads(storage.read(self.path(f"results/{stage}/{task}.json")))

    def once(self, stage: str, task: str, work: Callable[[], Any]) -> Any:
        """The result of a task, which runs unless it has finished before."""
        if not self.done(stage, task):
            with self.reporting(task):
                self.finish(stage, task, work())
        return self.result(stage, task)

    @contextlib.contextmanager
    def reporting(self, task: str) -> Iterator[None]:
        """Leaves a task's error for the launcher. The tasks that follow a user's error stop."""
        if storage.is_file(self.path("errors/stop")):
            raise UserError("another task has failed")
        try:
            yield
        except (UserError, OSError) as error:
            storage.write(self.path(f"errors/{task}.txt"), str(error))
            if isinstance(error, UserError) and not isinstance(error, StorageError):
                storage.write(self.path("errors/stop"), b"")
            raise

    @contextlib.contextmanager
    def relaying_errors(self) -> Iterator[None]:
        """Raises a task's own error, where the runner would give a worker's traceback."""
        storage.remove_folder(self.path("errors"))
        try:
            yield
        except Exception as error:
            reports = [f for f in storage.walk(self.path("errors")) if f.path.endswith(".txt")]
            if reports:
                raise UserError(storage.read(reports[0].path).decode()) from None
            for cause in "No space left on device", "File too large", "Disk quota exceeded":
                if cause in str(error):  # The report itself could not be written.
                    raise UserError(f"cannot write {self.folder}: {cause}") from None
            raise

    def tick(self, stage: str, task: str, rows: int) -> None:
        """Reports progress, by a file's name, which reaches the launcher from any runner."""
        storage.write(self.path(f"progress/{stage}/{task}+{rows}"), b"")

    @contextlib.contextmanager
    def showing_progress(self, stage: str, total: int | None, shown: bool) -> Iterator[None]:
        """Shows the rows that a stage's tasks have ticked, and their rate."""
        finished = threading.Event()
        bar = progress_bar(stage, total, shown)

        def refresh() -> None:
            ticks = storage.names(self.path(f"progress/{stage}"))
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
        with storage.writing(self.path(name)) as draft, pa.ipc.new_file(draft, schema) as file:
            for batch in batches:
                file.write_batch(batch)
