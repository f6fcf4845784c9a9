"""The shape of the source tree."""

import ast
from collections import Counter

import pytest

from tests import logs

FORBIDDEN = {
    "beamctr": set(),
    "pipeline": {"beamctr", "trainer"},
    "trainer": {"beamctr", "pipeline", "apache_beam", "tensorflow_transform", "tfx_bsl"},
    "schemas": {"beamctr", "pipeline", "trainer", "apache_beam", "tensorflow_transform"},
}
EXEMPT = {"schemas/infer.py": {"pipeline"}}  # A thin command, which keeps its documented name.


def imported(path):
    nodes = list(ast.walk(ast.parse(path.read_text())))
    names = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    names += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    return {name.split(".")[0] for name in names}


@pytest.mark.parametrize("package", FORBIDDEN)
def test_packages_keep_to_the_import_rule(package):
    for path in (logs.ROOT / package).rglob("*.py"):
        name = str(path.relative_to(logs.ROOT))
        assert imported(path) & FORBIDDEN[package] == EXEMPT.get(name, set()), name


def test_no_folder_has_more_than_a_dozen_modules():
    modules = (path for package in FORBIDDEN for path in (logs.ROOT / package).rglob("[!_]*.py"))
    assert [
        folder for folder, count in Counter(path.parent for path in modules).items() if count > 12
    ] == []
