"""An output folder that one job at a time writes, and that changes only once its work is whole.

A job builds its files in a draft under `.beamctr/`, then links or copies them into place with the
marker file last. Until then the draft stays whole, and readers use it. A ledger there lists what we
wrote, and nothing else is ever replaced or deleted.
"""

import fnmatch
import json
import os
import posixpath
import re
import uuid
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import PurePosixPath
from typing import Self

from schemas.errors import UserError
from schemas.files import storage
from schemas.files.work import WorkFolder, jobs

HOME = ".beamctr"
SAVED_MODEL = "saved_model.pb"  # A server takes a folder that has this file for a whole export.
_EXPORT = re.compile(r"export/(\d+)/")
_SUCCESSOR = b"replaces a finished result"


def whole_result(folder: str, marker: str) -> str:
    """Where a folder's result is whole: there, or in the draft that has begun to replace it."""
    if not storage.is_file(f"{folder}/{marker}"):
        for path in (f"{folder}/{HOME}/work/{job}" for job in jobs(f"{folder}/{HOME}")):
            if storage.is_file(f"{path}/draft/{marker}") and _state(path) == _SUCCESSOR:
                return f"{path}/draft"
    return folder


def _state(job_folder: str) -> bytes | None:
    return storage.read(file) if (file := storage.find(f"{job_folder}/complete")) else None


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
            self._finish_others()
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
            self._remove(self._obsolete())
        if not self._attempt():
            storage.write(self._attempt_file, uuid.uuid4().hex)

    def claim(self, names: Iterable[str]) -> None:
        """Records files as this job's, before it writes them into the folder."""
        self._save_ledger(self._ledger() | dict.fromkeys(names, self._attempt()))

    def withdraw(self) -> None:
        """Removes what this job has written, into the folder and into its draft."""
        self._remove(self.claimed())
        storage.remove_folder(self.draft)

    def publish(self) -> None:
        """Replaces the earlier result by the draft. After a kill, a second call finishes this."""
        drafts = [name for name in storage.names(self.draft) if not name.endswith(".partial")]
        self.refuse_strangers(drafts)
        if not self.drafted:
            self._sync_folders(self.draft, drafts)
            storage.write(f"{self.path}/complete", _SUCCESSOR if self.finished else b"")
        if self._marker in drafts:
            storage.remove(f"{self.folder}/{self._marker}")
            storage.sync(self.folder)
            self.claim(drafts)
            self._place_export_at_once(drafts)
            for names in _models_last(set(drafts) - {self._marker}):
                self._place(names)
            self._remove(self._obsolete())
            self._place([self._marker])
        storage.remove_folder(self.scratch)
        storage.remove(f"{self.draft}/{self._marker}")
        storage.remove_folder(self.draft)
        storage.remove(f"{self.path}/complete")
        self.clear()

    def _place(self, names: list[str]) -> None:
        def link(name: str) -> None:
            storage.link(f"{self.draft}/{name}", f"{self.folder}/{name}")

        storage.each(self.folder, link, names)
        self._sync_folders(self.folder, names)

    def _place_export_at_once(self, drafts: list[str]) -> None:
        """Where folders exist, a server would try to load one that it sees half filled."""
        for export in {match[0].rstrip("/") for match in map(_EXPORT.match, drafts) if match}:
            if not storage.scheme(self.folder) and not os.path.exists(f"{self.folder}/{export}"):
                for name in (name for name in drafts if name.startswith(f"{export}/")):
                    storage.link(f"{self.draft}/{name}", f"{self.scratch}/{name}")
                os.renames(f"{self.scratch}/{export}", f"{self.folder}/{export}")

    def _obsolete(self) -> list[str]:
        """Other jobs' files, less their latest export, which a server may still be using."""
        others = self._claimed_by_others()
        versions = (int(match[1]) for match in map(_EXPORT.match, others) if match)
        latest = f"export/{max(versions, default='')}/"
        return [name for name in others if not name.startswith(latest)]

    def _finish_others(self) -> None:
        """Completes what a killed job had begun to publish, as the earlier result may be gone."""
        for job in set(jobs(self.home)) - {self._job}:
            other = Output(self.folder, job, self._patterns, overwrite=True)
            if other.drafted and storage.is_file(f"{other.draft}/{self._marker}"):
                other._repair()
                other.publish()

    def give_up(self) -> None:
        """Hours of training are worth keeping, even if the run was then refused."""
        written = [*self.claimed(), *storage.names(self.path)]
        if not self.drafted and not any(name.endswith(".npz") for name in written):
            self._remove(self.claimed())
            super().give_up()

    def refuse_strangers(self, names: Iterable[str]) -> None:
        """Stops if writing these names would replace a file that is not ours."""
        unknown = sorted(set(names) - set(self._ledger()))
        found = storage.each(self.folder, storage.find, (f"{self.folder}/{n}" for n in unknown))
        if stranger := next(filter(None, found), None):
            raise UserError(
                f"{stranger.path} is in the way, and beamctr has no record of "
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
        def remove(name: str) -> None:
            storage.remove(f"{self.folder}/{name}", up_to=self.folder)

        if gone := set(names):
            for some in reversed(_models_last(gone)):
                storage.each(self.folder, remove, some)
            self._save_ledger({n: owner for n, owner in self._ledger().items() if n not in gone})

    def _attempt(self) -> str:
        found = storage.read(file) if (file := storage.find(self._attempt_file)) else b""
        return found.decode() if len(found) == 32 and found.isalnum() else ""

    def _ledger(self) -> dict[str, str]:
        ledger = json.loads(storage.read(file)) if (file := storage.find(self._ledger_file)) else {}
        return {name: owner for name, owner in ledger.items() if ".." not in name.split("/")}

    def _save_ledger(self, ledger: dict[str, str]) -> None:
        if ledger:
            storage.write(self._ledger_file, json.dumps(ledger, indent=0))
        else:
            storage.remove(self._ledger_file)


def _models_last(names: set[str]) -> list[list[str]]:
    models = {name for name in names if posixpath.basename(name) == SAVED_MODEL}
    return [sorted(names - models), sorted(models)]


def _may_be_ours(marker: bytes) -> bool:
    return b'"format_version"' in marker or not marker.strip(b"\0")
