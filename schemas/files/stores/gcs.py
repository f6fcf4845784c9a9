"""Google Cloud Storage."""

import http.client
import io
import os
from collections.abc import Iterator
from typing import Any

import requests
import urllib3
from google.api_core.exceptions import GoogleAPIError, NotFound
from google.auth import exceptions as auth
from google.cloud.storage import Client
from google.cloud.storage.exceptions import DataCorruption, InvalidResponse
from google.cloud.storage.retry import DEFAULT_RETRY

from schemas.errors import UnavailableError
from schemas.files.stores import store
from schemas.files.stores.store import Bucket, Cause, File, Pieces

UPLOAD_PART = 16 << 20
_DROPPED = (
    ConnectionError,
    DataCorruption,
    auth.TransportError,
    http.client.HTTPException,
    requests.RequestException,
    urllib3.exceptions.HTTPError,
)


class Gcs(Bucket):
    ERRORS = (GoogleAPIError, InvalidResponse, auth.GoogleAuthError, *_DROPPED)

    def __init__(self, name: str) -> None:
        super().__init__("gs", name)
        self._once: dict[str, Any] = {"retry": None, "timeout": store.STALL_SECONDS}

    def _connect(self) -> str:
        try:
            client, reason = Client(project=None), ""
        except auth.DefaultCredentialsError as error:
            client, reason = Client.create_anonymous_client(), str(error)
        self._bucket = client.bucket(self._name)
        return reason

    def cause(self, error: Any) -> Cause:
        if isinstance(error, _DROPPED) or getattr(error, "retryable", False):
            return Cause.PASSING
        if isinstance(error, auth.GoogleAuthError):
            return Cause.DENIED
        if isinstance(error, InvalidResponse):
            return Cause.of_status(error.response.status_code)
        return Cause.of_status(getattr(error, "code", None) or 503)  # Its own retries have run out.

    def stat(self, path: str) -> File:
        if not self._key(path):
            raise FileNotFoundError(path)
        blob = self._blob(path)
        blob.reload(**self._once)
        return self._describe(blob)

    def list(self, folder: str, deep: bool) -> Iterator[File | str]:
        prefix, delimiter = self._key(f"{folder}/"), None if deep else "/"
        try:
            for page in self._bucket.list_blobs(
                prefix=prefix, delimiter=delimiter, **self._once
            ).pages:
                yield from (self._root + name[:-1] for name in page.prefixes)
                yield from map(self._describe, page)
        except NotFound:
            raise UnavailableError(f"there is no bucket {self._root}") from None

    def read(self, file: File, start: int, end: int) -> Pieces:
        blob = self._bucket.blob(self._key(file.path), generation=int(file.stamp))
        received, as_stored = io.BytesIO(), {"raw_download": True, "checksum": None}
        try:
            blob.download_to_file(received, start=start, end=end - 1, **as_stored, **self._once)
        except _DROPPED:
            if not received.tell():
                raise
        yield received.getvalue()

    def put(self, path: str, content: bytes, replacing: str | None = None) -> str:
        blob, generation = self._blob(path), None if replacing is None else int(replacing or 0)
        kind = "application/octet-stream"
        blob.upload_from_string(content, kind, if_generation_match=generation, **self._once)
        return str(blob.generation)

    def upload(self, local: str, path: str) -> None:
        blob = self._bucket.blob(self._key(path), chunk_size=UPLOAD_PART)
        # The client's own retries send only the part that failed.
        retry = DEFAULT_RETRY if os.path.getsize(local) > UPLOAD_PART else None
        blob.upload_from_filename(local, **self._once | {"retry": retry})

    def copy(self, source: str, path: str) -> None:
        blob, token = self._blob(path), None
        while token := blob.rewrite(self._blob(source), token, **self._once)[0]:
            pass

    def delete(self, path: str) -> None:
        self._blob(path).delete(**self._once)

    def _blob(self, path: str) -> Any:
        return self._bucket.blob(self._key(path))

    def _describe(self, blob: Any) -> File:
        return File(self._root + blob.name, blob.size or 0, str(blob.generation))
