import shutil

import pytest

import beamctr
from tests import days, logs


@pytest.fixture(scope="session")
def two_days(tmp_path_factory):
    """A store with two versions, its logs, and what each update said."""
    folder = tmp_path_factory.mktemp("days")
    settings = days.SMALL | {"schema": logs.save(folder, days.SCHEMA, "schema.yaml")}
    done = []
    for day in range(2):
        days.write(folder, day)
        options = {} if day else settings | {"forget_after": "36h", "keep_versions": 3}
        done.append(beamctr.update(folder / "logs/*", folder / "store", **options))
    return folder, done


@pytest.fixture
def place(two_days):
    """That folder, which is put back afterwards, since a store knows its files by their paths."""
    folder = two_days[0]
    saved = shutil.copytree(folder, folder.with_name("saved days"))
    yield folder
    shutil.rmtree(folder)
    saved.rename(folder)
