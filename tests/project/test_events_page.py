"""The manual's page on events, run as it is written, on a synthetic shop."""

import re

import numpy as np
import pandas as pd

from tests import logs


def test_the_page_goes_from_events_and_side_tables_to_a_ranking(tmp_path, monkeypatch):
    """Each user clicks on one category, which only their earlier rows and the item table show."""
    blocks = re.findall(r"```\w*\n(.*?)```", (logs.ROOT / "docs/events.md").read_text(), re.DOTALL)
    headers, schema, code = blocks[:3]
    random, count = np.random.default_rng(0), 4000
    user, item = random.integers(0, [[40], [400]], (2, count))
    clicked = random.random(count) < np.where(user % 5 == item % 5, 0.9, 0.05)
    bought = clicked & (random.random(count) < 0.2)
    names = np.array([f"u{one}" for one in range(40)])
    files = {
        "events.csv": [1_700_000_000 + 60 * np.arange(count), names[user], item, clicked, bought],
        "users.csv": [names, random.choice(["se", "no"], 40), random.integers(18, 80, 40)],
        "items.csv": [np.arange(400), np.arange(400) % 5, random.integers(1, 99, 400)],
    }
    for name, header in map(str.split, headers.splitlines()):
        columns = dict(zip(header.split(","), files[name], strict=True))
        pd.DataFrame(columns).to_csv(tmp_path / name, index=False)
    (tmp_path / "shop.yaml").write_text(schema)
    monkeypatch.chdir(tmp_path)
    exec(code, page := {})
    assert page["model"].run.test["auc"] > 0.85
    assert page["best"].order[-1] == 0  # Of the three items, only 349 is not in u7's category.
