"""Amazon S3, and the servers that speak its protocol. The client finds each bucket's region."""

import contextlib
from collections.abc import Iterator
from typing import Any

import boto3
import botocore
import urllib3
from boto3.exceptions import S3UploadFailedError
from boto3.s3.transfer import TransferConfig
from botocore import exceptions
from botocore.config import Config

from schemas.errors import UnavailableError
from schemas.files.stores import store
from schemas.files.stores.store import Bucket, Cause, File, Pieces

PART_BYTES = 64 << 20  # Larger files are sent and copied in parts, since one call ends at 5 GiB.
_DROPPED = (
    ConnectionError,
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    urllib3.exceptions.HTTPError,
)
_CAUSES = {  # Where S3's status would mislead.
    "ConditionalRequestConflict": Cause.PASSING,
    "NoSuchBucket": Cause.OTHER,
    "NoSuchUpload": Cause.PASSING,
    "RequestTimeout": Cause.PASSING,
}


class S3(Bucket):
    ERRORS = (exceptions.BotoCoreError, exceptions.ClientError, S3UploadFailedError, *_DROPPED)

    def __init__(self, name: str) -> None:
        super().__init__("s3", name)
        self._parts = TransferConfig(PART_BYTES, multipart_chunksize=PART_BYTES)

    def _connect(self) -> str:
        try:
            session = boto3.Session()
            signed = bool(session.get_credentials())
            config = Config(
                signature_version=None if signed else botocore.UNSIGNED,
                read_timeout=store.STALL_SECONDS,
                max_pool_connections=store.THREADS,
                request_checksum_calculation="when_required",  # Many other servers lack the rest.
            )
            once = Config(retries={"total_max_attempts": 1})
            self._client = session.client("s3", config=config.merge(once))
            # This one's own retries send only the part of a large file that failed.
            self._transfers = session.client("s3", config=config)
        except exceptions.BotoCoreError as error:
            raise UnavailableError(f"cannot use {self._root}: {error}") from None
        return "" if signed else "neither in the variables, nor in ~/.aws, nor on the instance"

    def cause(self, error: Any) -> Cause:
        error = error.__context__ if isinstance(error, S3UploadFailedError) else error
        if not isinstance(error, exceptions.ClientError):
            return Cause.PASSING if isinstance(error, _DROPPED) else Cause.OTHER
        usual = Cause.of_status(error.response["ResponseMetadata"]["HTTPStatusCode"])
        return _CAUSES.get(error.response["Error"].get("Code"), usual)

    def stat(self, path: str) -> File:
        if not self._key(path):
            raise FileNotFoundError(path)
        found = self._client.head_object(**self._object(path))
        return File(path, found["ContentLength"], found["ETag"])

    def list(self, folder: str, deep: bool) -> Iterator[File | str]:
        pages = self._client.get_paginator("list_objects_v2").paginate(
            Bucket=self._name, Prefix=self._key(f"{folder}/"), **{} if deep else {"Delimiter": "/"}
        )
        for page in pages:
            yield from (self._root + one["Prefix"][:-1] for one in page.get("CommonPrefixes", ()))
            for one in page.get("Contents", ()):
                yield File(self._root + one["Key"], one["Size"], one["ETag"])

    def read(self, file: File, start: int, end: int) -> Pieces:
        part = {"Range": f"bytes={start}-{end - 1}", "IfMatch": file.stamp}
        body = self._client.get_object(**self._object(file.path), **part)["Body"]
        with contextlib.closing(body):
            yield from body.iter_chunks(store.PIECE_BYTES)

    def put(self, path: str, content: bytes, replacing: str | None = None) -> str:
        condition = {"IfMatch": replacing} if replacing else {"IfNoneMatch": "*"}
        options = self._object(path) | ({} if replacing is None else condition)
        return self._client.put_object(Body=content, **options)["ETag"]

    def upload(self, local: str, path: str) -> None:
        self._transfers.upload_file(local, self._name, self._key(path), Config=self._parts)

    def copy(self, source: str, path: str) -> None:
        self._transfers.copy(self._object(source), self._name, self._key(path), Config=self._parts)

    def delete(self, path: str) -> None:
        self._client.delete_object(**self._object(path))

    def _object(self, path: str) -> dict[str, str]:
        return {"Bucket": self._name, "Key": self._key(path)}
