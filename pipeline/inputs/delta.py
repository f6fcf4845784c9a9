"""Delta tables, whose folders keep the files of earlier versions beside the current ones."""

import posixpath
from urllib.parse import unquote

from schemas.errors import UserError
from schemas.files import storage


class Tables:
    """Knows which files a Delta table around them has given up."""

    def __init__(self) -> None:
        self._live: dict[str, set[str] | None] = {}

    def is_dead(self, path: str) -> bool:
        if not path.endswith(".parquet"):
            return False
        live = self._live_files(posixpath.dirname(path))
        return live is not None and posixpath.basename(path) not in live

    def _live_files(self, folder: str) -> set[str] | None:
        """The names of the current files of the table that a folder is in, if it is in one."""
        if folder not in self._live:
            parent = posixpath.dirname(folder)
            if storage.is_folder(f"{folder}/_delta_log"):
                self._live[folder] = _current_files(folder)
            else:
                in_partition = "=" in posixpath.basename(folder)
                self._live[folder] = self._live_files(parent) if in_partition else None
        return self._live[folder]


def _current_files(folder: str) -> set[str]:
    try:
        import deltalake
    except ImportError:
        raise UserError(f"{folder} is a Delta table; install beamctr's extra [delta]") from None
    try:
        table = deltalake.DeltaTable(folder)
        renamed = table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
        if renamed or len(table.deletion_vectors().read_all()):
            raise UserError(
                f"{folder} is a Delta table with deletion vectors or column mapping; export its "
                "rows as Parquet"
            )
        live = {unquote(posixpath.basename(uri)) for uri in table.file_uris()}
    except (deltalake.exceptions.DeltaError, OSError) as error:
        raise UserError(f"{folder} is a Delta table that cannot be read: {error}") from None
    if lost := live - {posixpath.basename(name) for name in storage.names(folder)}:
        raise UserError(f"{folder} is a Delta table that has lost its file {min(lost)}")
    return live
