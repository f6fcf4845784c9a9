"""store.json, which says what a store's versions are, and which files went into them."""

from collections.abc import Iterator
from typing import Any

from pydantic import Field

from schemas.errors import UserError
from schemas.format.document import Document
from schemas.format.manifest import Table
from schemas.validation import Settings

VERSIONS, RUNS, DATA = "versions", "runs", "data"


class LogFile(Settings):
    """A file as it was when the store looked at it."""

    path: str
    size: int
    stamp: str
    checksum: int

    @property
    def content(self) -> tuple[int, int]:
        return self.size, self.checksum


class Version(Settings):
    """`run` numbers its folders under runs/ and data/. A rollback has those of an earlier one."""

    number: int
    run: int
    parent: int | None
    files: tuple[LogFile, ...] = ()
    tables: tuple[Table, ...] = ()
    held_out_rows: int = 0


class Refusal(Settings):
    files: tuple[LogFile, ...]
    reason: str
    tables: tuple[Table, ...] = ()


class Pending(Settings):
    """An update that has begun. `clock` is its files' time, and `job` stands for its settings."""

    files: tuple[LogFile, ...]
    clock: float
    job: str


class Ledger(Document):
    """Writing it decides an update or a rollback. The store's folders follow from it."""

    FILE = "store.json"
    FOLDER = "store"

    settings: dict[str, Any] = Field(default_factory=dict)
    first_settings: dict[str, Any] = Field(default_factory=dict)  # Those of the first version.
    versions: tuple[Version, ...] = ()
    refusals: tuple[Refusal, ...] = ()
    copies: tuple[LogFile, ...] = ()  # Files whose rows have come under another name before.
    pending: Pending | None = None

    @property
    def next_number(self) -> int:
        return len(self.versions) + 1

    def version(self, number: int) -> Version:
        return self.versions[number - 1]

    def require_live(self, folder: str) -> Version:
        if not self.versions:
            raise UserError(f"the store {folder} has no version yet")
        return self.versions[-1]

    def lineage(self) -> Iterator[Version]:
        """The updates that the live version has learned from, the newest first."""
        number: int | None = len(self.versions)
        while number:
            trained = self.version(self.version(number).run)
            yield trained
            number = trained.parent

    def accepted(self) -> dict[LogFile, int]:
        """The files that the live version has counted, each with the version that took it in."""
        return {file: version.number for version in self.lineage() for file in version.files}

    def held(self) -> dict[LogFile, str]:
        """The files that wait for the user's decision, and why."""
        undone = {file: "were rolled back" for version in self.versions for file in version.files}
        refused = {file: one.reason for one in self.refusals for file in one.files}
        counted = {file.content for file in self.accepted()}
        return {
            file: why for file, why in (undone | refused).items() if file.content not in counted
        }
