"""Files on the web. urllib sends an address as it is written, which a signed one depends on."""

import http.client
import socket
import ssl
import string
import urllib.request
from collections.abc import Iterator
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote

from schemas.files.stores import store
from schemas.files.stores.store import Cause, ChangedError, File, Pieces, Store


class Web(Store):
    ERRORS = (OSError, http.client.HTTPException)
    READS_RANGES = False  # Many servers ignore them, and some do not say how long a file is.

    def __init__(self, _host: str) -> None:
        self._opener = urllib.request.build_opener()  # It follows the variables for proxies.

    def cause(self, error: Any) -> Cause:
        if isinstance(error, HTTPError):
            return Cause.of_status(error.code)
        reason = getattr(error, "reason", error)
        no_host = isinstance(reason, socket.gaierror) and reason.errno != socket.EAI_AGAIN
        lasting = isinstance(reason, ssl.SSLCertVerificationError | http.client.InvalidURL)
        return Cause.OTHER if no_host or lasting else Cause.PASSING

    def stat(self, path: str) -> File:
        with self._get(path, 0) as answer:  # An address that is signed for GET refuses HEAD.
            return _describe(path, answer)

    def list(self, folder: str, deep: bool) -> Iterator[File | str]:
        return iter(())

    def read(self, file: File, start: int, end: int) -> Pieces:
        with self._get(file.path, start) as answer:
            if start and _describe(file.path, answer) != file:
                raise ChangedError(file.path)
            position = start if answer.status == http.client.PARTIAL_CONTENT else 0
            while piece := answer.read1(1 << 20):
                if position + len(piece) > start:
                    yield piece[max(0, start - position) :]
                position += len(piece)
            if answer.length:
                raise http.client.IncompleteRead(b"", answer.length)

    def _get(self, path: str, start: int) -> Any:
        headers = {"User-Agent": "beamctr"} | ({"Range": f"bytes={start}-"} if start else {})
        request = urllib.request.Request(quote(path, string.punctuation), headers=headers)
        return self._opener.open(request, timeout=store.STALL_SECONDS)


def _describe(path: str, answer: Any) -> File:
    """The size is 0 where the server gives none."""
    total = answer.headers.get("Content-Range", "").rpartition("/")[2]
    stamp = answer.headers.get("Last-Modified") or answer.headers.get("ETag", "")
    return File(path, int(total) if total.isdecimal() else answer.length or 0, stamp)
