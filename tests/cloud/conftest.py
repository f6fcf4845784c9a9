"""A Cloud Storage and an S3 stand-in on loopback, each behind a proxy that can inject faults."""

import contextlib
import subprocess
import sys
import uuid

import pytest

from schemas.files import lock, stores
from schemas.files.stores import store
from tests import logs
from tests.cloud.proxy import Proxy
from tests.servers import free_port, wait_for_port

GCS_SERVER = logs.ROOT / "build/bin/fake-gcs-server"
KEYS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}


class Cloud:
    """`folder` is new in each test, and `direct` is a client that goes round the proxy."""

    def __init__(self, scheme, proxy, direct):
        self.scheme, self.proxy, self.direct, self._seen = scheme, proxy, direct, {}
        self.folder = f"{scheme}://clicks/{uuid.uuid4().hex}"

    def files(self, folder):
        """What is under a folder, by name."""
        found = self.direct.list(folder, deep=True)
        return {file.path[len(folder) + 1 :]: self._content(file) for file in found}

    def restore(self, folder, files):
        now = self.files(folder)
        for name in set(now) - set(files):
            self.direct.delete(f"{folder}/{name}")
        for name, content in files.items() - now.items():
            self.direct.put(f"{folder}/{name}", content)

    def _content(self, file):
        if file not in self._seen:
            self._seen[file] = b"".join(self.direct.read(file, 0, file.size)) if file.size else b""
        return self._seen[file]


def point_at(patch, port):
    for name in "STORAGE_EMULATOR_HOST", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3":
        patch.setenv(name, f"http://127.0.0.1:{port}")
    stores._connect.cache_clear()


@pytest.fixture(scope="session", params=["gs", "s3"])
def stand_in(request):
    port = free_port()
    with contextlib.closing(Proxy(port)) as proxy, pytest.MonkeyPatch.context() as patch:
        if request.param == "gs":
            flags = (
                "-scheme=http",
                "-backend=memory",
                f"-external-url=http://127.0.0.1:{proxy.port}",
            )
            command = GCS_SERVER, "-host=127.0.0.1", f"-port={port}", *flags
        else:
            command = sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)
        # With one attempt in the client, it is our own retries that are tested.
        for name, value in (
            KEYS | {"AWS_DEFAULT_REGION": "us-east-1", "AWS_MAX_ATTEMPTS": "1"}
        ).items():
            patch.setenv(name, value)
        point_at(patch, port)
        quiet = subprocess.DEVNULL
        with subprocess.Popen(command, stdout=quiet, stderr=quiet) as server:
            try:
                wait_for_port(port)
                direct = stores.of(f"{request.param}://clicks")
                if request.param == "gs":
                    assert direct._bucket.client.api_endpoint == f"http://127.0.0.1:{port}"
                    direct._bucket.create()
                else:
                    assert direct._client.meta.endpoint_url == f"http://127.0.0.1:{port}"
                    direct._client.create_bucket(Bucket="clicks")
                yield request.param, proxy, direct
            finally:
                server.kill()
    stores._connect.cache_clear()


@pytest.fixture
def cloud(stand_in, monkeypatch):
    cloud = Cloud(*stand_in)
    point_at(monkeypatch, cloud.proxy.port)
    monkeypatch.setattr(store, "PAUSES", (0,) * 4)
    monkeypatch.setattr(lock, "LEASE_SECONDS", 2.0)
    yield cloud
    cloud.proxy.behave()
