"""An output folder that one job at a time writes, and that changes only once its work is whole.

A job builds its files in a draft under `.beamctr/`, then moves them into place with the marker
file last. A ledger there lists what we wrote, and nothing else is ever replaced or deleted.
"""

import fnmatch
import json
import posixpath
import uuid
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import PurePosixPath
from typing import Self

from schemas.errors import UserError
from schemas.files import storage
from schemas.files.work import WorkFolder

HOME = ".beamctr"


class Output(WorkFolder):
    """The folder of one job, which `job` identifies by its inputs and settings.

    `patterns` match the files that the job will put there; the last one is the marker's name.
    """

    def __init__(self, folder: str, job: str, patterns: tuple[str, ...], overwrite: bool) -> None:
        super().__init__(f"{folder}/{HOME}", job, folder)
        self.folder, self._patterns, self._overwrite = folder, patterns, overwrite
        self.draft, self._marker = f"{self.path}/draft", patterns[-1]
        self._ledger_file, self._attempt_file = f"{self.home}/files.json", f"{self.path}/attempt"

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.push(super().__enter__())
            self._repair()
            self._check_free()
            stack.pop_all()
        return self

    @property
    def finished(self) -> bool:
        """Whether the folder holds a finished result."""
        return storage.is_file(f"{self.folder}/{self._marker}")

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
        if not self.finished:
            self._remove(self._claimed_by_others())
        if not self._attempt():
            storage.write(self._attempt_file, uuid.uuid4().hex)

    def claim(self, names: Iterable[str]) -> None:
        """Records files as this job's, before it writes them into the folder."""
        self._save_ledger(self._ledger() | dict.fromkeys(names, self._attempt()))

    def publish(self) -> None:
        """Replaces the earlier result by the draft. After a kill, a second call finishes this."""
        drafts = [name for name in storage.names(self.draft) if not name.endswith(".partial")]
        self.refuse_strangers(drafts)
        self._sync_folders(self.draft, drafts)
        storage.write(f"{self.path}/complete", b"")
        if self._marker in drafts:
            storage.remove(f"{self.folder}/{self._marker}")
            storage.sync(self.folder)
        self._remove(self._claimed_by_others())
        self.claim(drafts)
        for names in set(drafts) - {self._marker}, set(drafts) & {self._marker}:
            for name in names:
                storage.move(f"{self.draft}/{name}", f"{self.folder}/{name}")
            self._sync_folders(self.folder, names)
        storage.remove_folder(self.scratch)
        storage.remove(f"{self.path}/complete")
        self.clear()

    def give_up(self) -> None:
        """Hours of training are worth keeping, even if the run was then refused."""
        written = [*self.claimed(), *storage.names(self.draft)]
        if not self.drafted and not any(name.endswith(".npz") for name in written):
            self._remove(self.claimed())
            super().give_up()

    def refuse_strangers(self, names: Iterable[str]) -> None:
        """Stops if writing these names would replace a file that is not ours."""
        unknown = sorted(set(names) - set(self._ledger()))
        if strangers := [name for name in unknown if storage.is_file(f"{self.folder}/{name}")]:
            raise UserError(
                f"{self.folder}/{strangers[0]} is in the way, and beamctr has no record of "
                "writing it; move it, or choose another --output"
            )

    def _check_free(self) -> None:
        if self.drafted:
            return
        tops = {pattern.split("/")[0] for pattern in self._patterns}
        self.refuse_strangers(tops)
        if any(name.split("/")[0] not in tops for name in self._ledger()):
            raise UserError(f"{self.folder} is another command's output; choose another --output")
        if self.finished and not self._overwrite:
            raise UserError(f"{self.folder} holds a finished result; --overwrite replaces it")

    def _repair(self) -> None:
        """Rebuilds a ledger that is damaged, or that a copy of the folder has left behind."""
        resumes = storage.is_file(self._attempt_file)
        has_ledger, marker = storage.is_file(self._ledger_file), f"{self.folder}/{self._marker}"
        try:
            self._ledger()
            lost = resumes and not self._attempt()
            lost |= not has_ledger and self.finished and _may_be_ours(storage.read(marker))
        except (ValueError, AttributeError):
            lost = True
        if not lost:
            return
        if resumes and not self._attempt():
            storage.write(self._attempt_file, uuid.uuid4().hex)
        owner = self._attempt() if resumes and not self.finished else "unknown"
        names = storage.names(self.folder)
        ours = (name for pattern in self._patterns for name in fnmatch.filter(names, pattern))
        self._save_ledger(dict.fromkeys(ours, owner))

    def _sync_folders(self, top: str, names: Iterable[str]) -> None:
        folders = {str(parent) for name in names for parent in PurePosixPath(name).parents}
        for folder in folders:
            storage.sync(posixpath.join(top, folder))

    def _claimed_by_others(self) -> list[str]:
        attempt = self._attempt()
        return [name for name, owner in self._ledger().items() if owner != attempt]

    def _remove(self, names: Iterable[str]) -> None:
        ledger = self._ledger()
        for name in names:
            storage.remove(f"{self.folder}/{name}", up_to=self.folder)
            del ledger[name]
        self._save_ledger(ledger)

    def _attempt(self) -> str:
        found = storage.read(self._attempt_file) if storage.is_file(self._attempt_file) else b""
        return found.decode() if len(found) == 32 and found.isalnum() else ""

    def _ledger(self) -> dict[str, str]:
        path = self._ledger_file
        ledger = json.loads(storage.read(path)) if storage.is_file(path) else {}
        return {name: owner for name, owner in ledger.items() if ".." not in name.split("/")}

    def _save_ledger(self, ledger: dict[str, str]) -> None:
        if ledger:
            storage.write(self._ledger_file, json.dumps(ledger, indent=0))
        else:
            storage.remove(self._ledger_file)


def _may_be_ours(marker: bytes) -> bool:
    return b'"format_version"' in marker or not marker.strip(b"\0")
