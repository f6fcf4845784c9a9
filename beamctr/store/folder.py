"""A store's folder, under its lock.

A change is decided by writing the ledger, and `settle` then makes the folders agree with it. Every
command begins by settling, which finishes whatever a killed one had decided.
"""

import contextlib
import json
import os
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, islice
from typing import Any

from beamctr.store.policy import FEWEST_RECENT, MOST_RECENT, RECENT_ROWS, Policy
from schemas.errors import UserError
from schemas.files import storage
from schemas.files.lock import locked
from schemas.files.output import HOME, SAVED_MODEL
from schemas.format.ledger import DATA, RUNS, VERSIONS, Ledger, Version
from schemas.format.run import EXPORT_EXTRAS, Run

LINEAGE = f"{EXPORT_EXTRAS}/lineage.json"


def read_ledger(folder: str) -> Ledger:
    """A store's ledger, or an empty one for a folder that is free to become a store."""
    if storage.is_file(f"{folder}/{Ledger.FILE}"):
        return Ledger.load(folder)
    taken = storage.is_folder(folder) and storage.entries(folder).keys() & {VERSIONS, RUNS, DATA}
    if taken or storage.is_file(folder) or storage.is_file(f"{folder}/{Run.FILE}"):
        raise UserError(f"{folder} is in use and has no {Ledger.FILE}; choose another --store")
    return Ledger()


def policy_of(settings: dict[str, Any]) -> Policy:
    return Policy.parse({k: v for k, v in settings.items() if k in Policy.model_fields}, "settings")


class Store:
    def __init__(self, folder: str) -> None:
        self.folder, self.ledger = folder, read_ledger(folder)
        self.just_published: Version | None = None

    @classmethod
    @contextlib.contextmanager
    def open(cls, path: str | os.PathLike[str]) -> Iterator["Store"]:
        storage.require_writable(folder := storage.absolute(path))
        read_ledger(folder)
        with locked(f"{folder}/{HOME}/lock", folder):
            store = cls(folder)
            store._settle()
            yield store

    def run(self, number: int) -> str:
        return f"{self.folder}/{RUNS}/{number}"

    def data(self, number: int) -> str:
        return f"{self.folder}/{DATA}/{number}"

    def kept(self) -> tuple[Version, ...]:
        return self.ledger.versions[-policy_of(self.ledger.settings).keep_versions :]

    def recent(self) -> list[Version]:
        recent = list(islice(self.ledger.lineage(), MOST_RECENT))
        rows = list(accumulate(version.held_out_rows for version in recent))
        return recent[: max(FEWEST_RECENT, 1 + bisect_left(rows, RECENT_ROWS))]

    def commit(self, **changes: Any) -> None:
        """Changes the ledger. An update that was pending ends, unless the changes name one."""
        self.ledger = self.ledger.model_copy(update={"pending": None} | changes)
        self.ledger.save(self.folder)
        self._settle()

    def _settle(self) -> None:
        ledger, kept = self.ledger, self.kept()
        if kept:
            self._publish(kept[-1])
        runs = {one.run for one in kept} | ({ledger.next_number} if ledger.pending else set())
        self._keep_only(VERSIONS, {version.number for version in kept})
        self._keep_only(RUNS, runs)
        self._keep_only(DATA, runs | {version.run for version in self.recent()})

    def _publish(self, version: Version) -> None:
        """A local version appears at once. In a bucket, the file that marks it comes last."""
        target, folder = f"{self.folder}/{VERSIONS}/{version.number}", self.run(version.run)
        if storage.is_file(f"{target}/{SAVED_MODEL}"):
            return
        run, self.just_published = Run.load(folder), version
        for name in storage.names(f"{folder}/checkpoints"):
            if f"checkpoints/{name}" != run.checkpoint:
                storage.remove(f"{folder}/checkpoints/{name}")
        draft = target if storage.scheme(target) else f"{self.folder}/{HOME}/version"
        storage.remove_folder(draft)
        storage.remove_folder(target)
        storage.write(f"{draft}/{LINEAGE}", json.dumps(self._described(version), indent=1) + "\n")
        names = sorted(storage.names(f"{folder}/{run.export}"), key=SAVED_MODEL.__eq__)
        for name in names:
            storage.link(f"{folder}/{run.export}/{name}", f"{draft}/{name}")
        if draft != target:
            for inner in {os.path.dirname(f"{draft}/{name}") for name in names}:
                storage.sync(inner)
            os.renames(draft, target)
            storage.sync(os.path.dirname(target))

    def _described(self, version: Version) -> dict[str, Any]:
        trained = self.ledger.version(version.run)
        return {
            "version": version.number,
            "restores": None if trained is version else trained.number,
            "parent": trained.parent,
            "files": [file.path for file in trained.files],
        }

    def _keep_only(self, kind: str, numbers: set[int]) -> None:
        """Folders with other names than the store's own numbers are not ours."""
        folder = f"{self.folder}/{kind}"
        ours = {str(number) for number in range(1, self.ledger.next_number + 1)}
        found = storage.entries(folder) if storage.is_folder(folder) else {}
        for name in found.keys() & ours - set(map(str, numbers)):
            for marker in SAVED_MODEL, Run.FILE:
                storage.remove(f"{folder}/{name}/{marker}")
            storage.remove_folder(f"{folder}/{name}")
