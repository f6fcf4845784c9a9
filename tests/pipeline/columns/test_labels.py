"""The rules for a label."""

import pytest

from pipeline.prepare import prepare
from schemas.errors import UserError
from tests.logs import (
    read,
    save,
    schema_of,
)


@pytest.mark.parametrize(
    ("label", "cells", "expected"),
    [
        ("{column: y, at_least: 4}", ["3.5", "4", "5"], [0, 1, 1]),
        ("{column: y, positive: [Click, buy]}", ["click", "view", "BUY"], [1, 0, 1]),
    ],
)
def test_label_rules(tmp_path, label, cells, expected):
    path = save(tmp_path, "y,a\n" + "".join(f"{cell},a\n" for cell in cells))
    schema = schema_of(f"label: {label}\nfeatures: [categorical: a]")
    assert read(path, schema)[0]["label"] == expected


@pytest.mark.parametrize(("cell", "advice"), [("4", "at_least"), ("view", "positive")])
def test_a_label_of_another_kind_gets_the_rule_to_write(tmp_path, cell, advice):
    (tmp_path / "schema").write_text("label: y\nfeatures: [categorical: a]")
    with pytest.raises(UserError, match=f"column: y, {advice}") as refusal:
        prepare(
            save(tmp_path, "y,a\n" + f"1,p\n{cell},q\n" * 20),
            tmp_path / "data",
            schema=tmp_path / "schema",
        )
    assert "--max_bad_rows" not in str(refusal.value)
