"""Input from the web, against servers on loopback, and from HDFS. tests/cloud has the buckets."""

import contextlib
import gzip
import http.server
import os
import threading
import time

import pyarrow.fs
import pytest

from pipeline.prepare import prepare
from schemas.errors import StorageError, UnavailableError, UserError
from schemas.files import storage, stores
from schemas.files.stores import store
from tests import logs


class Site(http.server.BaseHTTPRequestHandler):
    """Serves `content` at any path. Each answer ends after as many bytes as `cuts` says next."""

    def do_GET(self):
        site = self.server
        site.paths.append(self.path)
        if status := next(site.statuses, None):
            self.send_error(status)
            return
        content = site.content
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if site.ranges else 0
        self.send_response(206 if start else 200)
        self.send_header("ETag", str(hash(content)))
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        if site.sized:
            self.send_header("Content-Length", str(len(content) - start))
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            site.send(self.wfile, content[start:][: next(site.cuts, None)])

    def log_message(self, *_):
        pass


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setattr(store, "PAUSES", (0,) * 3)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Site) as site:
        site.url, site.content = f"http://127.0.0.1:{site.server_port}", os.urandom(100_000)
        site.paths, site.statuses, site.cuts = [], iter(()), iter(())
        site.ranges, site.sized, site.send = True, True, lambda file, data: file.write(data)
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        yield site
        site.shutdown()


@pytest.mark.parametrize("sized", [True, False])
@pytest.mark.parametrize("form", ["csv", "gz", "zip", "parquet"])
def test_input_from_the_web_reads_like_a_local_file(shop, site, form, sized):
    text = shop.log.read_bytes()
    packed = {"gz": gzip.compress(text), "zip": logs.zipped({"log.csv": text})}
    site.content = (packed | {"csv": text, "parquet": shop.frame.to_parquet()})[form]
    site.sized = sized
    found, _ = logs.read(f"{site.url}/log.{form}", logs.schema_of(logs.SHOP_SCHEMA))
    assert found["label"] == shop.frame["clicked"].astype(int).tolist()
    assert found["token/user"] == shop.frame["user"].tolist()


def test_a_download_that_drops_twice_gives_every_row(shop, site, tmp_path):
    site.content = logs.tar({"log.csv": shop.log.read_bytes()})
    size, drops = len(site.content), []

    def send(file, data):
        """Whoever reads from the start is cut off at a third of the file, and then at two."""
        start = size - len(data)
        drops.append(3 * (start + 1) // size)
        file.write(data[: size * (drops[-1] + 1) // 3 - start])

    site.send, address = send, f"{site.url}/log.tar.gz?sig=a%2fb%7E+c/"
    prepare(address, tmp_path, schema=shop.schema, min_count=3, oov_buckets=2)
    assert drops[-3:] == [0, 1, 2]
    found, expected = logs.snapshot(tmp_path), logs.snapshot(shop.data)
    assert all(found[name] == expected[name] for name in expected if name.endswith("tfrecord"))
    assert set(site.paths) == {address.removeprefix(site.url)}
    assert not any(b"sig=" in content for content in found.values())


@pytest.mark.parametrize("ranges", [True, False])
def test_a_download_resumes_for_as_long_as_it_makes_progress(site, ranges):
    site.ranges, site.cuts = ranges, iter([2000] * 60 if ranges else range(0, 100_000, 2000))
    assert storage.read(f"{site.url}/log") == site.content
    site.cuts = iter([0, 2000] + [0] * 60)
    with pytest.raises(UnavailableError, match="keeps failing"):
        storage.read(f"{site.url}/log")


def test_a_resumed_answer_that_ends_early_and_cleanly_is_not_the_files_end(site):
    site.cuts = iter([0] + [20_000] * 9)
    with storage.reader(f"{site.url}/log") as file:
        start, site.sized = file.read(10), False
        assert start + file.read() == site.content


def test_only_a_stall_times_out(site, monkeypatch):
    def drip(file, data):
        for start in range(0, len(data), 2500):
            file.write(data[start : start + 2500])
            time.sleep(0.05)

    monkeypatch.setattr(store, "STALL_SECONDS", 0.5)
    site.send = drip
    assert storage.read(f"{site.url}/log") == site.content
    assert len(site.paths) == 2  # One for its size, and one that took four times the limit.
    monkeypatch.setattr(store, "STALL_SECONDS", 0.1)
    site.send = lambda *_: time.sleep(1)
    with pytest.raises(UnavailableError, match="timed out"):
        storage.read(f"{site.url}/log")


def test_a_download_does_not_resume_into_another_file(site):
    site.cuts = iter([0, 50_000])
    with storage.reader(f"{site.url}/log") as file:
        file.read(10)
        site.content = os.urandom(100_000)
        with pytest.raises(StorageError, match="changed while it was being read"):
            file.read()


def test_each_status_is_taken_for_what_it_is(site):
    site.statuses = iter([503, 429, None, 404, 403])
    assert storage.is_file(f"{site.url}/log")
    assert not storage.is_file(f"{site.url}/log")
    with pytest.raises(UnavailableError, match="access is denied"):
        storage.is_file(f"{site.url}/log")


def test_a_proxy_is_used(site, monkeypatch):
    monkeypatch.setenv("http_proxy", site.url)
    monkeypatch.setenv("no_proxy", "")
    assert storage.read("http://127.0.0.1:1/log") == site.content
    assert site.paths[0] == "http://127.0.0.1:1/log"
    stores._connect.cache_clear()


def test_hdfs_is_read_through_arrows_interface(shop, tmp_path, monkeypatch):
    """Arrow's local file system stands in for its Hadoop one."""
    local = type("Hadoop", (), {"from_uri": lambda _: pyarrow.fs.LocalFileSystem()})
    monkeypatch.setattr(pyarrow.fs, "HadoopFileSystem", local)
    shop.frame.to_parquet(tmp_path, partition_cols=["device"])
    schema = logs.schema_of(logs.SHOP_SCHEMA)
    found, expected = (logs.read(f"{host}{tmp_path}", schema)[0] for host in ("hdfs://nn", ""))
    assert all(found[name] == expected[name] for name in ("label", "token/user", "token/device"))
    stores._connect.cache_clear()


def test_output_to_storage_that_is_only_read_is_refused(shop):
    with pytest.raises(UserError, match="output goes to a local path, gs:// or s3://"):
        prepare(shop.log, "http://127.0.0.1:1/data", schema=shop.schema)
