"""Which of the log's files are new to a store, and whole."""

import contextlib
import dataclasses
import os
import re
import time
from collections.abc import Sequence

import psutil

from pipeline.inputs import sources
from pipeline.inputs.listing import NoMatchError
from schemas.files import storage
from schemas.files.storage import File
from schemas.format.ledger import Ledger, LogFile
from schemas.schema import Schema

TEMPORARY = re.compile(
    r"\.(tmp|temp|part|partial|filepart|crdownload|gstmp|inprogress|_COPYING_)$|_\.gstmp$", re.I
)


@dataclasses.dataclass
class Arrivals:
    """The files that the live version has not counted, by what is to become of them."""

    new: list[LogFile] = dataclasses.field(default_factory=list)
    held: list[str] = dataclasses.field(default_factory=list)
    copies: list[LogFile] = dataclasses.field(default_factory=list)
    changed: dict[LogFile, int] = dataclasses.field(default_factory=dict)  # Since that version.
    unfinished: list[str] = dataclasses.field(default_factory=list)


def listed(logs: Sequence[str], schema: Schema) -> list[File]:
    """The log's files, less its side tables. A pattern may have none at present."""
    found: dict[str, File] = {}
    for pattern in logs:
        with contextlib.suppress(NoMatchError):
            found |= {one.file.path: one.file for one in sources.find({None: [pattern]})[0]}
    return [file for path, file in found.items() if not schema.joins_with(path)]


def unseen(files: list[File], ledger: Ledger) -> list[File]:
    """Those of which the ledger has no record, as they are now."""
    seen = {as_found(file) for file in [*ledger.accepted(), *ledger.held(), *ledger.copies]}
    return [file for file in files if file not in seen]


def as_found(file: LogFile) -> File:
    return File(file.path, file.size, file.stamp)


def sort(files: list[File], ledger: Ledger, settle_seconds: float, retry: bool) -> Arrivals:
    """A file is known by its content, whatever its name. `retry` counts the held ones as new."""
    accepted, held, arrivals = ledger.accepted(), ledger.held(), Arrivals()
    known = {as_found(file): file for file in [*accepted, *held, *ledger.copies]}
    taken, waiting = {file.content for file in accepted}, {file.content for file in held}
    versions, repeats = {f.path: at for f, at in accepted.items()}, set(ledger.copies)
    finished = set(whole([file for file in files if file not in known], settle_seconds))
    chosen = set()
    for found in files:
        if found not in known and found not in finished:
            arrivals.unfinished.append(found.path)
            continue
        file = known.get(found) or LogFile(**found._asdict(), checksum=storage.checksum(found.path))
        if file.content in taken or (file.content in waiting and not retry):
            arrivals.copies += [file] * (found not in known)
            arrivals.held += [file.path] * (file.content not in taken)
        elif file.path in versions and file not in repeats and not retry:
            arrivals.changed[file] = versions[file.path]
        elif (file not in repeats or retry) and file.content not in chosen:
            arrivals.new.append(file)
            chosen.add(file.content)
    return arrivals


def whole(files: list[File], settle_seconds: float) -> list[File]:
    """Those that stay as they are for so long, and that no process here has open for writing."""
    files = [file for file in files if file.size and not TEMPORARY.search(file.path)]
    if local := [file for file in files if not storage.scheme(file.path)]:
        age = time.time() - max(float(file.stamp) for file in local)
        time.sleep(settle_seconds - min(max(age, 0), settle_seconds))
    written = _being_written() if local else set()
    return [
        file
        for file in files
        if storage.find(file.path) == file and os.path.realpath(file.path) not in written
    ]


def clock(files: Sequence[LogFile]) -> float:
    """When local files were last written. For remote ones, it is now."""
    return max(time.time() if storage.scheme(one.path) else float(one.stamp) for one in files)


def _being_written() -> set[str]:
    """Only Linux says how a file is open."""
    found = (one.info["open_files"] or () for one in psutil.process_iter(["open_files"]))
    return {file.path for files in found for file in files if getattr(file, "mode", "r") != "r"}
