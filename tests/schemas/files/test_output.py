import itertools

import pytest

from schemas.errors import UserError
from schemas.files import storage
from schemas.files.output import Output
from tests.logs import snapshot


class KilledError(Exception):
    pass


def job(folder, name, overwrite=True):
    with Output(str(folder), name, ("parts", "done"), overwrite) as output:
        if not output.drafted:
            output.start()
            for file in "done", "parts/common", f"parts/{name}":
                storage.write(f"{output.draft}/{file}", name)
        output.publish()


def result(name):
    return dict.fromkeys(["done", "parts/common", f"parts/{name}"], name.encode())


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


def test_a_kill_at_any_file_operation_leaves_one_whole_result_or_no_marker(tmp_path, monkeypatch):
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
        left = snapshot(folder)
        assert "done" not in left or left in (result("old"), result("new"))
        job(folder, "new")
        assert snapshot(folder) == result("new")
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
