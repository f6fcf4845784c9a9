import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import beamctr
from schemas.errors import UserError
from tests import logs


def test_peek_shows_the_logs_own_cells(shop):
    found, rows = beamctr.peek(shop.data, "test", 50), shop.frame[3600:3650].reset_index()
    known = {key[1] for key in logs.vocabulary(shop.data) if key[0] == "user"}
    assert found["user"].str.replace(r"\(OOV \d\)", "new", regex=True).tolist() == [
        user if user in known else "new" for user in rows["user"]
    ]
    assert found["clicked"].tolist() == rows["clicked"].astype(int).tolist()
    assert found["tags"].tolist() == [cell.split("|")[:3] if cell else [] for cell in rows["tags"]]
    weekdays = pd.to_datetime(rows["seen"]).dt.day_name()
    assert found["seen:weekday"].fillna("").tolist() == weekdays.fillna("").tolist()
    lines = logs.run("-m", "beamctr", "peek", shop.data, "--split", "test").stdout.splitlines()
    assert ["item", *rows["item"][:5]] in map(str.split, lines)


def test_shares_add_up_to_the_logit_and_find_the_columns_that_matter(shop, new):
    model, frame = beamctr.load(shop.run), new[0][100:300]
    shares = model.explain(frame)
    assert shares.index.equals(frame.index)
    assert shares.sum(axis=1).to_numpy() == pytest.approx(logit(model.predict(frame)), abs=1e-4)
    assert set(shares.std().nlargest(2).index) == {"item", "price"}
    with pytest.raises(UserError, match="unknown label"):
        model.explain(frame, "sale")


def test_for_a_model_of_pairs_they_are_the_exact_shapley_values(shop, tmp_path):
    names = ["user", "item", "device"]
    schema = logs.save(tmp_path, f"label: clicked\nfeatures: [categorical: {names}]", "schema.yaml")
    model = beamctr.fit(shop.log, schema=schema, model="fm", epochs=1, initial_deviation=0.5)
    row, exact = shop.frame.loc[0, names].to_dict(), dict.fromkeys(names, 0)

    def output(known):
        return logit(model.predict({n: row[n] if n in known else "new" for n in names})[0])

    for order in itertools.permutations(names):
        for at, name in enumerate(order):
            exact[name] += (output(order[: at + 1]) - output(order[:at])) / 6
    found = model.explain(row, orders=1).iloc[0].to_dict()
    assert found == pytest.approx(exact | {"(base)": output([])}, abs=1e-5)


def test_histories_are_explained_and_shown(sequences, tmp_path):
    beamctr.train(sequences / "data", tmp_path, epochs=1, hidden=[8])
    model, rows = beamctr.load(tmp_path), pd.read_csv(sequences / "log.csv", dtype=str)[-1200:][:20]
    shares = model.explain(rows)
    assert list(shares) == ["(base)", "item", "shop", "recent"]
    assert shares.sum(axis=1).to_numpy() == pytest.approx(logit(model.predict(rows)), abs=1e-4)
    shown = beamctr.peek(sequences / "data", "test", 20)["recent"].tolist()
    assert shown == [cell.split("|")[::-1] if cell else [] for cell in rows["recent"].fillna("")]


def test_embeddings_are_the_checkpoints_rows_by_token(shop):
    model, table = beamctr.load(shop.run), logs.weights(shop.run)["embeddings"]
    found = model.embeddings("last item")
    ids = {key[1]: one for key, one in logs.vocabulary(shop.data).items() if key[0] == "item"}
    assert list(found.index) == list(ids)
    assert np.array_equal(found, table[list(ids.values())])
    for column, message in {"city": "is hashed", "price": "unknown categorical"}.items():
        with pytest.raises(UserError, match=message):
            model.embeddings(column)
