"""An output folder that one job at a time writes, and that changes only once its work is whole.

A job builds its files in a draft under `.beamctr/`, then moves them into place with the marker
file last. A ledger there lists what we wrote, and nothing else is ever replaced or deleted.
"""

import json
import uuid
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Self

from schemas.errors import UserError
from schemas.files import storage
from schemas.files.work import WorkFolder


class Output(WorkFolder):
    """The folder of one job, which `job` identifies by its inputs and settings.

    `names` are the files and folders that the job will put there; the last one is the marker.
    """

    def __init__(self, folder: str, job: str, names: tuple[str, ...], overwrite: bool) -> None:
        super().__init__(f"{folder}/.beamctr", job, folder)
        self.folder, self._names, self._overwrite = folder, names, overwrite
        self.draft = f"{self.path}/draft"

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.push(super().__enter__())
            self._check_free()
            stack.pop_all()
        return self

    @property
    def finished(self) -> bool:
        """Whether the folder holds a finished result."""
        return storage.is_file(f"{self.folder}/{self._names[-1]}")

    @property
    def drafted(self) -> bool:
        """Whether this job's draft is complete, so that only `publish` is left."""
        return storage.is_file(f"{self.path}/complete")

    def abandoned_files(self) -> list[str]:
        """What unfinished jobs with other inputs or settings have written straight here."""
        return [] if self.finished else self._claimed_by_others()

    def claimed(self) -> set[str]:
        """The files that this job has written straight into the folder."""
        return set(self._ledger()) - set(self._claimed_by_others())

    def start(self) -> None:
        super().start()
        if not storage.is_file(f"{self.path}/attempt"):
            storage.write(f"{self.path}/attempt", uuid.uuid4().hex)
        if not self.finished:
            self._remove_others()

    def claim(self, names: Iterable[str]) -> None:
        """Records files as this job's, before it writes them into the folder."""
        self._save_ledger(self._ledger() | dict.fromkeys(names, self._attempt()))

    def publish(self) -> None:
        """Replaces the earlier result by the draft. After a kill, a second call finishes this."""
        marker = self._names[-1]
        drafts = [name for name in storage.names(self.draft) if not name.endswith(".partial")]
        self.refuse_strangers(drafts)
        storage.write(f"{self.path}/complete", b"")
        if marker in drafts:
            storage.remove(f"{self.folder}/{marker}")
        self._remove_others()
        self.claim(drafts)
        for name in sorted(drafts, key=lambda name: name == marker):
            storage.move(f"{self.draft}/{name}", f"{self.folder}/{name}")
        storage.remove_folder(self.scratch)
        storage.remove(f"{self.path}/complete")
        self.clear()

    def _check_free(self) -> None:
        if self.drafted:
            return
        self.refuse_strangers(self._names)
        if any(name.split("/")[0] not in self._names for name in self._ledger()):
            raise UserError(f"{self.folder} is another command's output; choose another --output")
        if self.finished and not self._overwrite:
            raise UserError(f"{self.folder} holds a finished result; --overwrite replaces it")

    def refuse_strangers(self, names: Iterable[str]) -> None:
        """Stops if writing these names would replace a file that is not ours."""
        unknown = sorted(set(names) - set(self._ledger()))
        if strangers := [name for name in unknown if storage.is_file(f"{self.folder}/{name}")]:
            raise UserError(
                f"{self.folder}/{strangers[0]} is in the way, and beamctr has no record of "
                "writing it; move it, or choose another --output"
            )

    def _claimed_by_others(self) -> list[str]:
        attempt = self._attempt()
        return [name for name, owner in self._ledger().items() if owner != attempt]

    def _remove_others(self) -> None:
        others = set(self._claimed_by_others())
        for name in others:
            storage.remove(f"{self.folder}/{name}", up_to=self.folder)
        self._save_ledger({k: v for k, v in self._ledger().items() if k not in others})

    def _attempt(self) -> str:
        path = f"{self.path}/attempt"
        return storage.read(path).decode() if storage.is_file(path) else ""

    def _ledger(self) -> dict[str, str]:
        path = f"{self.home}/files.json"
        ledger = json.loads(storage.read(path)) if storage.is_file(path) else {}
        return {name: owner for name, owner in ledger.items() if ".." not in name.split("/")}

    def _save_ledger(self, ledger: dict[str, str]) -> None:
        storage.write(f"{self.home}/files.json", json.dumps(ledger, indent=0))
