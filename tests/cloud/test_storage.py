"""The storage layer, the lock and an output folder, against both stand-ins."""

import itertools
import json
import os
import time

import pytest

from pipeline.inputs import sources
from schemas.errors import StorageError, UnavailableError, UserError
from schemas.files import lock, storage, stores
from schemas.files.output import Output, whole_result
from tests.cloud.proxy import DROP
from tests.outputs import job, result


def test_a_store_that_cannot_be_asked_is_never_taken_for_an_empty_one(cloud):
    path = f"{cloud.folder}/day=1/log.csv"
    storage.write(path, "x")
    assert not storage.is_file(f"{path}.gz")
    assert not storage.is_folder(path)
    with pytest.raises(FileNotFoundError):
        storage.read(f"{path}.gz")
    for status, cause in {503: "keeps failing", 403: "access is denied"}.items():
        cloud.proxy.behave(lambda _, status=status: status)
        for ask in storage.is_file, storage.is_folder, storage.walk, storage.read, storage.remove:
            with pytest.raises(UnavailableError, match=f"log.csv: .*{cause}"):
                ask(path)
        assert len(cloud.proxy.calls) == 5 * (5 if status == 503 else 1)


def test_a_failure_on_one_prefix_drops_no_input(cloud):
    for day in 1, 2:
        storage.write(f"{cloud.folder}/day={day}/log.csv", "x")
    cloud.proxy.behave(lambda call: 503 if "day=2" in call else None)
    with pytest.raises(UnavailableError, match="day=2"):
        sources.find({None: [cloud.folder]})


def test_a_missing_bucket_is_named(cloud):
    with pytest.raises(UnavailableError, match="bucket"):
        sources.find({None: [f"{cloud.scheme}://absent/logs"]})
    if cloud.scheme == "gs":  # Its stand-in makes any bucket that is written to.
        cloud.proxy.behave(lambda _: 404)
    with pytest.raises(UnavailableError, match="bucket"):
        job(f"{cloud.scheme}://absent/out", "new")


def test_credentials_that_were_not_found_are_named_and_looked_for_again(cloud, monkeypatch):
    storage.is_file(f"{cloud.folder}/log")
    monkeypatch.setattr(stores.of(cloud.folder), "_no_credentials", "the lookup timed out")
    cloud.proxy.behave(lambda _: 403)
    for named in True, False:
        with pytest.raises(UnavailableError, match="access is denied") as error:
            storage.is_file(f"{cloud.folder}/log")
        assert ("the lookup timed out" in str(error.value)) == named


def test_objects_that_stand_for_folders_are_not_input(cloud):
    logs = ["logs/a/1.csv", "logs/b/1.csv", "logs/c d+é%20#[1]/1.csv"]
    cloud.restore(
        cloud.folder,
        dict.fromkeys(["logs", "logs/", "logs/a/", "logs/b", "logs/b_$folder$"], b"")
        | dict.fromkeys(logs, b"x"),
    )
    found, _ = sources.find({None: [f"{cloud.folder}/logs"]})
    assert [one.file.path for one in found] == [f"{cloud.folder}/{name}" for name in logs]
    assert [storage.read(one.file) for one in found] == [b"x"] * 3


def test_a_large_file_goes_in_parts_and_appears_whole_or_not_at_all(cloud, monkeypatch):
    monkeypatch.setattr("schemas.files.stores.s3.PART_BYTES", 5 << 20)
    monkeypatch.setattr("schemas.files.stores.gcs.UPLOAD_PART", 5 << 20)
    path, content, parts = f"{cloud.folder}/large", os.urandom(12 << 20), itertools.count()
    storage.write(path, "old")
    cloud.proxy.behave(lambda call: 400 if call.startswith("PUT") and next(parts) else None)
    with pytest.raises(StorageError):
        storage.write(path, content)
    assert cloud.files(cloud.folder) == {"large": b"old"}
    cloud.proxy.behave()
    storage.write(path, content)
    assert sum(call.startswith("PUT") for call in cloud.proxy.calls) == 3
    cloud.proxy.behave()
    storage.copy(path, f"{path}.copy")
    assert cloud.proxy.bytes_sent < 100_000
    assert cloud.scheme == "gs" or sum("partNumber" in call for call in cloud.proxy.calls) == 3
    assert storage.read(f"{path}.copy") == content


def test_an_interrupted_write_leaves_nothing(cloud):
    def write():
        with storage.writing(f"{cloud.folder}/checkpoint") as draft, open(draft, "wb") as file:
            file.write(b"the first bytes")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write()
    assert not cloud.files(cloud.folder)


def test_a_download_that_keeps_dropping_goes_on_while_it_makes_progress(cloud):
    path, content = f"{cloud.folder}/log", os.urandom(8 << 20)
    storage.write(path, content)
    drops = itertools.count()
    cloud.proxy.behave(lambda call: DROP if "bytes=" in call and next(drops) < 6 else None)
    assert storage.read(path) == content
    assert cloud.proxy.bytes_sent < 2.2 * len(content)  # It counts the halves that it drops.


def test_a_file_that_is_replaced_while_it_is_read_is_not_spliced(cloud):
    path = f"{cloud.folder}/log"
    storage.write(path, bytes(1 << 20))
    with storage.reader(path) as file:
        file.read(10)
        storage.write(path, b"x" * (1 << 20))
        with pytest.raises(StorageError, match="changed while it was being read"):
            file.read()


def test_a_second_job_is_refused_and_a_killed_ones_claim_lapses(cloud):
    path = f"{cloud.folder}/.beamctr/lock"
    with lock.locked(path, cloud.folder):
        with pytest.raises(UserError, match="another job is writing"), lock.locked(path, "out"):
            pass
        claim = storage.read(path)
    assert not cloud.files(cloud.folder)
    storage.write(path, claim)
    with lock.locked(path, cloud.folder):
        assert time.time() > json.loads(claim)["until"]


def test_of_jobs_that_start_together_exactly_one_gets_the_lock(cloud):
    leases = [lock._Lease(f"{cloud.folder}/lock", "out") for _ in range(8)]
    assert sum(storage.each(cloud.folder, lambda lease: lease._write(), leases)) == 1


def test_a_lock_outlasts_failed_renewals(cloud):
    path = f"{cloud.folder}/lock"
    with lock.locked(path, cloud.folder):
        cloud.proxy.behave(lambda _: 503)
        time.sleep(0.5)
        assert cloud.proxy.calls
        cloud.proxy.behave()
        time.sleep(0.5)
        assert json.loads(cloud.files(cloud.folder)["lock"])["until"] > time.time() + 1.4


def test_a_job_that_loses_its_lock_stops_and_touches_nothing(cloud):
    job(cloud.folder, "old")

    def overtaken():
        with Output(cloud.folder, "new", ("parts", "done"), True) as output:
            output.start()
            storage.write(f"{output.draft}/done", "new")
            cloud.direct.put(f"{cloud.folder}/.beamctr/lock", b'{"holder": "another"}')
            time.sleep(0.6)
            before.update(cloud.files(cloud.folder))
            output.publish()

    before = {}
    with pytest.raises(StorageError, match="another job has taken over"):
        overtaken()
    assert cloud.files(cloud.folder) == before


@pytest.mark.parametrize("fault", [503, DROP, "kill"])
def test_a_fault_at_each_call_of_an_overwriting_job_leaves_one_whole_result(cloud, fault):
    def whole():
        files = cloud.files(whole_result(cloud.folder, "done"))
        return {name: content for name, content in files.items() if ".beamctr" not in name}

    job(cloud.folder, "old")
    old = cloud.files(cloud.folder)
    for last in itertools.count():
        cloud.restore(cloud.folder, old)

        def inject(_, last=last):
            number = len(cloud.proxy.calls) - 1
            if fault == "kill":  # Nothing that a dead job does reaches the store.
                return 400 if number >= last else None
            return fault if number == last else None

        cloud.proxy.behave(inject)
        try:
            job(cloud.folder, "new")
        except StorageError:
            assert fault == "kill"
        reached = len(cloud.proxy.calls) > last
        cloud.proxy.behave()
        if fault == "kill":
            assert whole() in (result("old"), result("new"))
            storage.remove(f"{cloud.folder}/.beamctr/lock")  # As if its claim had lapsed.
            job(cloud.folder, "new")
        assert whole() == result("new")
        if not reached:
            break
    assert last > 50
