"""Lists the files that a path, a folder or a glob stands for, without passing over any."""

import fnmatch
import re

from pipeline.inputs import left_out
from schemas.errors import UserError
from schemas.files import storage
from schemas.files.output import HOME
from schemas.format.manifest import LeftOut


class NoMatchError(UserError):
    """A path, a folder or a glob has no file of a log."""


class Listing:
    """The `files` under a folder or a glob, in natural order, and what is `left_out` there."""

    def __init__(self, pattern: str) -> None:
        self._found: dict[str, storage.File] = {}
        self._entered: dict[object, str] = {}
        self.left_out: list[LeftOut] = []
        if storage.is_folder(pattern):
            self._enter(pattern, top=True)
        elif magic := re.search(r"[*?[]", pattern):
            folder = pattern[: magic.start()].rpartition("/")[0]
            if storage.is_folder(folder or "/"):
                self._match(folder, pattern[len(folder) + 1 :].split("/"))
        self.files = sorted(self._found.values(), key=lambda file: storage.natural(file.path))
        self.left_out = list(dict.fromkeys(self.left_out))
        if not self.files:
            others = "".join(f"; {one.name} {one.reason}" for one in self.left_out[:3])
            raise NoMatchError(f"no file matches {pattern}{others}")

    def _match(self, folder: str, segments: list[str]) -> None:
        segment, *rest = segments
        if segment == "**" and rest:
            self._match(folder, rest)
            rest = segments
        for name, file in _entries(folder or "/").items():
            path = f"{folder}/{name}"
            # A name with brackets may stand for itself, as it does in a shell.
            if name != segment and not fnmatch.fnmatchcase(name, segment):
                continue
            asked_for = name == segment or segment[:1] in "._"
            if not rest:
                self._take(path, file, asked_for)
            elif file is None and not asked_for and (reason := left_out.by_name(name)):
                self.left_out.append(LeftOut(name=path, reason=reason))
            elif file is None:
                self._match(path, rest)
            elif file.size < 0:
                self._take(path, file)

    def _enter(self, folder: str, top: bool = False) -> None:
        if (first := self._entered.setdefault(storage.identity(folder), folder)) != folder:
            self.left_out.append(LeftOut(name=folder, reason=f"is the same folder as {first}"))
            return
        entries = _entries(folder)
        if HOME in entries and not top:
            self.left_out.append(LeftOut(name=folder, reason="is an output of beamctr"))
            return
        if ".hoodie" in entries or storage.is_file(f"{folder}/metadata/version-hint.text"):
            raise UserError(f"{folder} is a Hudi or Iceberg table; export its rows as Parquet")
        for name, file in entries.items():
            self._take(f"{folder}/{name}", file)

    def _take(self, path: str, file: storage.File | None, asked_for: bool = False) -> None:
        reason = (
            None if asked_for else left_out.by_name(path.rpartition("/")[2], file and file.size)
        )
        if reason:
            self.left_out.append(LeftOut(name=path, reason=reason))
        elif file is None:
            self._enter(path)
        elif file.size < 0:
            raise UserError(f"{path} is a broken link, or no regular file")
        else:
            self._found[path] = file


def _entries(folder: str) -> dict[str, storage.File | None]:
    try:
        return dict(sorted(storage.entries(folder).items()))
    except OSError as error:
        raise UserError(f"cannot list {folder}: {error.strerror}") from None
