"""The remote stores, each behind its maker's client. Only `storage` calls them."""

import functools
import importlib
from urllib.parse import urlsplit

from schemas.errors import UserError
from schemas.files.stores.store import Store

_CLASSES = {"gs": "Gcs", "s3": "S3", "hdfs": "Hdfs", "http": "Web", "https": "Web"}


def of(path: str) -> Store:
    return _connect(path.partition("://")[0], urlsplit(path).netloc)


@functools.cache
def _connect(scheme: str, host: str) -> Store:
    if scheme not in _CLASSES:
        raise UserError(f"{scheme}:// is not supported; use a local path, gs, s3, hdfs or https")
    name = _CLASSES[scheme]
    return getattr(importlib.import_module(f"{__name__}.{name.lower()}"), name)(host)
