"""Which files may go into an update, by the rows that they turn out to hold."""

import re
from collections.abc import Sequence

from schemas.errors import UserError
from schemas.format.ledger import Ledger, LogFile, Refusal, Version
from schemas.format.manifest import Table

FEWEST_ROWS = 200  # With fewer, those that are held out say nothing about a model.
FEWEST_ALIKE = 10  # Tables with fewer rows can be alike by chance.


class CopiesError(UserError):
    """These files hold rows that the store knows, in another form, as when logs are packed."""

    def __init__(self, counted: list[LogFile], held: list[LogFile]) -> None:
        super().__init__("some files are copies")
        self.counted, self.held = counted, held


class TooFewRowsError(UserError):
    """The rows should wait for more."""


class Admission:
    """`prepare` calls it with the `tables` that it has read."""

    def __init__(self, ledger: Ledger, files: Sequence[LogFile], retry: bool, force: bool) -> None:
        self._files, self._force, self.tables = files, force, list[Table]()
        self._counted = [table for version in ledger.lineage() for table in version.tables]
        earlier: list[Version | Refusal] = [] if retry else [*ledger.versions, *ledger.refusals]
        self._held = [table for one in earlier for table in one.tables]

    def __call__(self, tables: list[Table]) -> None:
        self.tables = tables
        counted = self._wholly_in(self._counted)
        held = [file for file in self._wholly_in(self._held) if file not in counted]
        if counted or held:
            raise CopiesError(counted, held)
        heads = {one.head: one.name for one in self._counted if one.rows >= FEWEST_ALIKE}
        for table in () if self._force else tables:
            if table.head in heads:
                raise UserError(
                    f"the rows of {heads[table.head]} have been counted, and {table.name} "
                    "begins with the same ones. Give it only the new rows, or pass --force if "
                    "they are all new"
                )
        if (rows := sum(table.rows for table in tables)) < FEWEST_ROWS:
            raise TooFewRowsError(f"an update takes {FEWEST_ROWS} rows, and there are {rows}")

    def tables_of(self, file: LogFile) -> list[Table]:
        """An archive may have several."""
        return [t for t in self.tables if t.rows and f"{t.name}:".startswith(f"{file.path}:")]

    def blamed(self, error: UserError) -> LogFile | None:
        """The last of the files that an error names."""
        named = {
            found.start(): file
            for file in self._files
            for found in re.finditer(rf"{re.escape(file.path)}(?![\w-]|\.\w)", str(error))
        }
        return named[max(named)] if named else None

    def _wholly_in(self, known: list[Table]) -> list[LogFile]:
        contents = {(one.digest, one.total) for one in known if one.rows >= FEWEST_ALIKE}
        own = ({(one.digest, one.total) for one in self.tables_of(file)} for file in self._files)
        return [
            file for file, some in zip(self._files, own, strict=True) if some and some <= contents
        ]
