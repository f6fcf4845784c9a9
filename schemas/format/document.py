"""What the JSON files that describe a stored folder have in common."""

import hashlib
import json
import os
from typing import Any, ClassVar, Self

from schemas.errors import UserError
from schemas.files import storage
from schemas.files.output import whole_result
from schemas.validation import Settings

FORMAT_VERSION = 2


def fingerprint(*parts: Any) -> str:
    """A short digest of plain values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


class Document(Settings):
    """A versioned JSON file that describes its folder."""

    FILE: ClassVar[str]
    FOLDER: ClassVar[str]

    format_version: int = FORMAT_VERSION

    @classmethod
    def locate(cls, folder: str | os.PathLike[str]) -> str:
        """The path from which to read a folder that the user names."""
        return whole_result(storage.absolute(folder), cls.FILE)

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        path = f"{cls.locate(folder)}/{cls.FILE}"
        if not storage.is_file(path):
            raise UserError(
                f"{storage.absolute(folder)} is not a finished {cls.FOLDER}: it has no {cls.FILE}"
            )
        try:
            document = json.loads(storage.read(path))
            version = int(document["format_version"])
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{path} is damaged, or was not written by beamctr") from None
        if version > FORMAT_VERSION:
            raise UserError(
                f"{folder} has format version {version}, from a newer release of beamctr; "
                f"this one reads versions up to {FORMAT_VERSION}"
            )
        checksum = document.pop("checksum", None)  # Version 1 has none.
        if (checksum or version != 1) and checksum != fingerprint(document):
            raise UserError(f"{path} is damaged, or has been edited")
        return cls.parse(document, path)

    def save(self, folder: str) -> None:
        document = self.to_dict() | {"format_version": FORMAT_VERSION}
        document["checksum"] = fingerprint(document)
        storage.write(f"{folder}/{self.FILE}", json.dumps(document, indent=1) + "\n")
