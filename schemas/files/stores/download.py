"""A remote file as a stream, which resumes after a drop for as long as it makes progress."""

import io
from typing import Any

from schemas.files.stores.store import ChangedError, File, Pieces, Store

FIRST_RANGE, LARGEST_RANGE = 256 << 10, 16 << 20


class Download(io.RawIOBase):
    """Reads one version of a file. Its requests grow for as long as the reader does not seek."""

    def __init__(self, store: Store, file: File) -> None:
        self._store, self._file = store, file
        self._pieces: Pieces | None = None
        self._received, self._unread, self._range = 0, memoryview(b""), FIRST_RANGE

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._received - len(self._unread)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self.tell(), self._file.size)[whence]
        if position < 0:
            raise OSError(22, "Invalid argument")
        if self.tell() <= position <= self._received:
            self._unread = self._unread[position - self.tell() :]
        else:
            self._jump(position)
        return position

    def readinto(self, buffer: Any) -> int:
        """Fills the buffer, unless the file ends first."""
        view, filled = memoryview(buffer).cast("B"), 0
        while filled < len(view):
            if not self._unread:
                try:
                    piece = self._store.ask(self._file.path, self._receive, len(view) - filled)
                except FileNotFoundError:
                    raise ChangedError(self._file.path) from None
                if not piece:
                    break
                self._unread, self._received = memoryview(piece), self._received + len(piece)
            part, self._unread = (
                self._unread[: len(view) - filled],
                self._unread[len(view) - filled :],
            )
            view[filled : filled + len(part)] = part
            filled += len(part)
        return filled

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _receive(self, wanted: int) -> bytes:
        """The next bytes. After a failure, the next call asks again from where this one stood."""
        try:
            if self._pieces and (piece := next(self._pieces, b"")):
                return piece
            sized = self._file.size or self._store.READS_RANGES
            if self._received >= self._file.size if sized else self._pieces:
                return b""
            size = min(LARGEST_RANGE, max(wanted, self._range))
            self._range, end = 2 * size, min(self._file.size, self._received + size)
            self._pieces = self._store.read(self._file, self._received, end)
            piece = next(self._pieces, b"")
            if not piece and self._file.size:
                raise ConnectionError("the answer was empty")
        except BaseException:
            self._hang_up()
            raise
        return piece

    def _jump(self, position: int) -> None:
        self._hang_up()
        self._received, self._unread, self._range = position, memoryview(b""), FIRST_RANGE

    def _hang_up(self) -> None:
        if self._pieces:
            self._pieces.close()
        self._pieces = None
