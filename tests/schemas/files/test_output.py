import itertools

import pytest

from schemas.errors import UserError
from schemas.files import storage
from schemas.files.output import Output, whole_result
from tests.logs import snapshot
from tests.outputs import job, result


class KilledError(Exception):
    pass


def whole(folder):
    return snapshot(whole_result(str(folder), "done"))


def test_a_result_is_replaced_only_on_request_and_other_files_stay(tmp_path):
    job(tmp_path, "old")
    (tmp_path / "parts/notes.txt").write_text("mine")
    with pytest.raises(UserError, match="--overwrite"):
        job(tmp_path, "new", overwrite=False)
    job(tmp_path, "new")
    assert snapshot(tmp_path) == result("new") | {"parts/notes.txt": b"mine"}


@pytest.mark.parametrize("name", ["done", "parts/common"])
def test_a_file_that_we_did_not_write_is_never_replaced(tmp_path, name):
    storage.write(f"{tmp_path}/{name}", "mine")
    with pytest.raises(UserError, match="is in the way"):
        job(tmp_path, "new")
    assert snapshot(tmp_path) == {name: b"mine"}


@pytest.mark.parametrize("rerun", ["new", "other"])
def test_a_kill_at_any_file_operation_leaves_one_whole_result(tmp_path, monkeypatch, rerun):
    for last in itertools.count():
        folder, operations = tmp_path / str(last), itertools.count()
        job(folder, "old")

        def mortal(operation, operations=operations, last=last):
            def call(*arguments, **options):
                if next(operations) == last:
                    raise KilledError
                return operation(*arguments, **options)

            return call

        with monkeypatch.context() as patch:
            for name in "write", "link", "remove", "remove_folder":
                patch.setattr(storage, name, mortal(getattr(storage, name)))
            try:
                job(folder, "new")
                break
            except KilledError:
                pass
        assert whole(folder) in (result("old"), result("new"))
        with Output(str(folder), rerun, ("parts", "done"), True) as output:
            output.start()  # Another job clears the killed one's work away, and may then fail.
        assert whole(folder) in (result("old"), result("new"))
        job(folder, rerun)
        assert snapshot(folder) == result(rerun)
    assert last > 10


def test_a_second_job_on_one_folder_is_refused(tmp_path):
    with Output(str(tmp_path), "first", ("parts", "done"), False):
        for name in "second", "third":
            with pytest.raises(UserError, match="another job"):
                job(tmp_path, name)


def test_an_unwritable_folder_is_named(tmp_path):
    (tmp_path / "file").write_text("")
    with pytest.raises(UserError, match=r"cannot write .*file/out"):
        job(tmp_path / "file/out", "new")


def test_an_export_appears_whole_and_the_one_before_it_stays(tmp_path, monkeypatch):
    files, link = ["assets/vocabulary", "saved_model.pb", "variables/data"], storage.link

    def watched_link(source, target):
        link(source, target)
        for export in tmp_path.glob("export/*"):
            assert sorted(snapshot(export)) == files

    monkeypatch.setattr(storage, "link", watched_link)
    for version in range(8, 12):
        with Output(str(tmp_path), str(version), ("export", "done"), True) as output:
            output.start()
            for name in "done", *(f"export/{version}/{file}" for file in files):
                storage.write(f"{output.draft}/{name}", str(version))
            output.publish()
    assert sorted(path.name for path in tmp_path.glob("export/*")) == ["10", "11"]
