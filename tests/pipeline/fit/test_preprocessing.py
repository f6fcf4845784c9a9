"""What the records hold, against plain tf.Transform and against formulas."""

import datetime
import json
import math
import tempfile
from collections import Counter

import apache_beam as beam
import numpy as np
import pandas as pd
import pytest
import scipy.stats
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from schemas.format.manifest import Manifest
from tests import logs


def plain_tft(columns, preprocess, folder):
    """Runs tf.Transform as its guide teaches, with an analyzer per column."""
    spec = {
        n: tf.io.FixedLenFeature([], tf.string if isinstance(v[0], str) else tf.float32)
        for n, v in columns.items()
    }
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    with (
        tempfile.TemporaryDirectory() as temp,
        tft_beam.Context(temp),
        beam.Pipeline(FnApiRunner()) as job,
    ):
        data = job | beam.Create(rows), tft.DatasetMetadata.from_feature_spec(spec)
        _ = data | tft_beam.AnalyzeDataset(preprocess) | tft_beam.WriteTransformFn(str(folder))
    output = tft.TFTransformOutput(str(folder))
    return output, output.transform_raw_features(
        {n: tf.constant(v, spec[n].dtype) for n, v in columns.items()}
    )


def test_ids_and_scaling_equal_plain_tf_transform_on_the_present_values(tmp_path):
    random = np.random.default_rng(0)
    present = {
        "a": [f"a{one}" for one in random.zipf(1.3, 600) % 80],
        "b": [f"b{one}" for one in random.integers(0, 50, 600)],
        "x": random.normal(5, 20, 600).round(2).tolist(),
    }
    schema = """
        label: y
        features:
          - categorical: a
          - {categorical: b, max_vocabulary: 20}
          - {numeric: x, scale: [min_max, z_score, log_z_score], buckets: []}
    """
    logs.prepared(tmp_path, schema, {n: v + [""] * 200 for n, v in present.items()}, min_count=3)

    def preprocess(row):
        return {
            "a": tft.compute_and_apply_vocabulary(
                row["a"], frequency_threshold=3, vocab_filename="a"
            ),
            "b": tft.compute_and_apply_vocabulary(
                row["b"], frequency_threshold=3, top_k=20, vocab_filename="b"
            ),
            "min_max": tft.scale_to_0_1(row["x"]),
            "z_score": tft.scale_to_z_score(row["x"]),
            "log": tft.scale_to_z_score(tf.sign(row["x"]) * tf.math.log1p(tf.abs(row["x"]))),
        }

    output, expected = plain_tft(present, preprocess, tmp_path / "plain")
    ours, found = logs.vocabulary(tmp_path / "data"), logs.records(tmp_path / "data", "valid")
    for slot, name in enumerate("ab"):
        tokens = [token for space, token in ours if space == name]
        assert tokens == [token.decode() for token in output.vocabulary_by_name(name)]
        index, missing = expected[name].numpy(), 2 * slot
        ids = np.where(index < 0, missing + 1, ours[name, tokens[0]] + index)
        assert found["ids"][:, slot].tolist() == [*ids, *[missing] * 200]
    for at, name in enumerate(["min_max", "z_score", "log"]):
        assert found["numbers"][:600, at] == pytest.approx(expected[name].numpy(), abs=1e-5)
    assert found["numbers"][:600, 3].tolist() == [0] * 600
    assert found["numbers"][600:].tolist() == [[0, 0, 0, 1]] * 200


AWKWARD = ["two words", "né", "a\nb", "a\rb", "a\\nb", "a,b", 'say "hi"', "a\tb", "(no token)"]


@pytest.fixture(scope="module")
def ids(tmp_path_factory):
    """A column for each mix of OOV buckets, size cap and share of missing values."""
    folder = tmp_path_factory.mktemp("ids")
    base = ["k2"] * 2 + ["k3"] * 3 + ["k4"] * 4 + ["t1", "t2", "t3"] * 5
    cases = [(b, cap, blanks) for b in (1, 2, 7) for cap in ("null", 2) for blanks in (0, 1, 30)]
    train = {
        f"c{at}": base + [""] * case[2] + ["t3"] * (30 - case[2]) for at, case in enumerate(cases)
    }
    train |= {"empty": [""] * 54, "rare": [f"r{at}" for at in range(54)], "awkward": AWKWARD * 6}
    probes = [
        "",
        "k2",
        "k3",
        "k4",
        "t1",
        "t2",
        "t3",
        *(f"new{at}" for at in range(60)),
        *["only valid"] * 100,
    ]
    valid = dict.fromkeys(train, probes) | {"awkward": (AWKWARD * 20)[: len(probes)]}
    features = [
        f"{{categorical: c{at}, oov_buckets: {b}, max_vocabulary: {cap}}}"
        for at, (b, cap, _) in enumerate(cases)
    ]
    schema = f"label: y\nfeatures: [{', '.join(features)}, categorical: [empty, rare, awkward]]"
    manifest = logs.prepared(folder, schema, train, valid, min_count=3)
    return manifest, cases, probes, logs.records(folder / "data", "valid")["ids"], folder


def test_missing_oov_and_known_tokens_have_separate_ids(ids):
    manifest, cases, probes, found, _ = ids
    for slot, (buckets, cap, _) in enumerate(cases):
        start, by_token = (
            manifest.fields[slot]["start"],
            dict(zip(probes, found[:, slot], strict=True)),
        )
        known = ["t3", "t2"] if cap == 2 else ["t3", "t2", "t1", "k4", "k3"]
        assert by_token.pop("") == start
        first = by_token[known[0]]
        assert [by_token.pop(token) for token in known] == list(range(first, first + len(known)))
        assert set(by_token.values()) == set(range(start + 1, start + 1 + buckets))


def test_every_id_is_in_the_table_and_in_one_vocabulary(ids):
    manifest, _, _, found, _ = ids
    owners = Counter(one for column in found.T for one in set(column))
    assert set(owners.values()) == {1}
    assert 0 <= min(owners) <= max(owners) == manifest.table_rows - 1


def test_awkward_tokens_survive_the_vocabulary_file(ids):
    manifest, _, _, found, _ = ids
    assert len(set(found[:, -1])) == manifest.vocabulary_sizes["awkward"] == len(AWKWARD)
    assert found[:, -1].min() > manifest.layout.reserved


def test_columns_without_a_vocabulary_train_and_export(ids):
    from pipeline.predictor import Predictor
    from trainer.train import train

    manifest, _, _, _, folder = ids
    assert manifest.vocabulary_sizes["empty"] == manifest.vocabulary_sizes["rare"] == 0
    train(folder / "data", folder / "run", hidden=4)
    (score,) = Predictor(folder / "run").predict(
        dict.fromkeys(manifest.log_schema.input_columns, "?")
    )
    assert 0 < score < 1


FORMS = ["min_max", "max", "z_score", "log", "square", "sqrt"]
PROBES = [-1e6, -4, -3, -1, -0.5, 0, 1, 2, 2.5, 3, 4, 5, 7, 100, 1e9, 1.6e18, 3e38, None]


@pytest.fixture(scope="module")
def numbers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("numbers")
    train = {
        "x": [-10, 0, 2, 4, 6, 8, 10, 20, None, None],
        "constant": [7.1] * 10,
        "zero": [0] * 10,
        "negative": [-1, -3] * 5,
        "never": [None] * 10,
        "vast": [-3e38, 3e38] * 5,
    }
    schema = f"""
        label: y
        features:
          - {{numeric: {list(train)}, scale: {FORMS}, buckets: [log, log_squared, quantile], quantiles: 4}}
          - {{numeric: filled, fill: 0, scale: z_score, buckets: []}}
    """
    train["filled"] = [4, None] * 5
    manifest = logs.prepared(folder, schema, train, dict.fromkeys(train, PROBES))
    found = logs.records(folder / "data", "valid")
    columns = dict(zip(manifest.numbers, found["numbers"].T, strict=True))
    return columns | {f["name"]: found["ids"][:, f["slot"]] - f["start"] for f in manifest.fields}


def test_scaling_follows_its_formula_and_stays_within_the_training_range(numbers):
    x, seen = np.clip(PROBES[:-1], -10, 20), np.array([-10, 0, 2, 4, 6, 8, 10, 20])
    unit = (x + 10) / 30
    formulas = [unit, x / 20, (x - seen.mean()) / seen.std(), np.sign(x) * np.log1p(abs(x))]
    formulas += [unit.clip(0, 1) ** 2, unit.clip(0, 1) ** 0.5]
    for form, expected in zip(FORMS, formulas, strict=True):
        assert numbers[f"x:{form}"] == pytest.approx([*expected, 0], rel=1e-5, abs=1e-6)
    assert numbers["filled:z_score"][[5, 10, -1]].tolist() == [-1, 1, -1]


def test_degenerate_columns_give_finite_numbers(numbers):
    assert all(np.isfinite(values).all() for values in numbers.values())
    assert numbers["constant:z_score"][PROBES.index(7)] == pytest.approx(0, abs=1e-5)
    assert numbers["negative:max"][PROBES.index(-3)] == -1


@pytest.mark.parametrize(
    ("form", "step"),
    [
        ("log", lambda x: min(87, int(2 * math.log(x)))),
        ("log_squared", lambda x: min(639, int(math.log(x) ** 2))),
    ],
)
def test_log_buckets_group_values_as_their_formula_does(numbers, form, step):
    keys = [
        (0, math.floor(x)) if -3 <= x < 3 else (np.sign(x), np.sign(x) * step(abs(x)))
        for x in PROBES[:-1]
    ]
    *buckets, missing = numbers[f"vast:{form}_bucket"]
    assert missing == 0 < min(buckets)
    assert [sorted(set(buckets)).index(b) for b in buckets] == [
        sorted(set(keys)).index(k) for k in keys
    ]


def test_quantile_buckets_hold_equally_many_training_values(numbers):
    expected = [1 + sum(x > edge for edge in (0, 4, 8)) for x in PROBES[:-1]]
    assert numbers["x:quantile_bucket"].tolist() == [*expected, 0]


def test_every_other_kind_of_feature(shop):
    manifest, frame = Manifest.load(str(shop.data)), shop.frame[3600:]
    found, known = logs.records(shop.data, "test"), logs.vocabulary(shop.data)
    fields = {field["name"]: field for field in manifest.fields}

    def hashed(token):
        return int(tf.strings.to_hash_bucket_fast(token, 2**31 - 1))

    def token_id(column, space, token):
        start, buckets = fields[column]["start"], fields[column]["buckets"]
        return (
            start
            if token in ("", "?")
            else known.get((space, token), start + 1 + hashed(token) % buckets)
        )

    assert [token for space, token in known if space == "device"] == ["phone", "desk"]
    assert not any(space == "city" for space, _ in known)
    positions = np.array([t.split("|") for t in shop.frame["position"][:3200] if t], float)
    for at, row in enumerate(frame.to_dict("records")):
        ids = {
            n: found["ids"][at, f["slot"] : f["slot"] + f["width"]].tolist()
            for n, f in fields.items()
        }
        for column, space in (
            ("item", "item"),
            ("last item", "item"),
            ("city", "city"),
            ("device", "device"),
        ):
            assert ids[column] == [token_id(column, space, row[column])]
        tags = [*row["tags"].split("|"), "", ""][:3]
        assert ids["tags"] == [token_id("tags", "tags", tag) for tag in tags]
        weights = [*map(float, (row["tag_weights"] or "1").split("|")), 0, 0][:3]
        assert found["item_weights"][at, :3].tolist() == weights
        seen = datetime.datetime.fromisoformat(row["seen"]) if row["seen"] else None
        assert ids["seen:hour"] == [fields["seen:hour"]["start"] + (1 + seen.hour if seen else 0)]
        assert ids["seen:weekday"] == [
            fields["seen:weekday"]["start"] + (1 + seen.weekday() if seen else 0)
        ]
        x = (
            (
                np.array(row["position"].split("|"), float).clip(positions.min(0), positions.max(0))
                - positions.mean(0)
            )
            / positions.std(0)
            if row["position"]
            else None
        )
        assert found["numbers"][at, 2:] == pytest.approx(
            [0, 1, 0, 1] if x is None else [x[0], 0, x[1], 0], abs=1e-5
        )
        assert (found["label"][at, 0], found["weight"][at, 0]) == (
            int(row["clicked"]),
            int(row["weight"]),
        )


def test_a_cross_gives_each_combination_one_id_and_spreads_them_evenly(tmp_path):
    a, b = np.random.default_rng(0).integers(0, 60, (2, 20_000))
    schema = "label: y\nfeatures: [categorical: [a, b], {cross: [a, b], hash_buckets: 50}]"
    columns = {"a": a, "b": b}
    manifest = logs.prepared(tmp_path, schema, {"a": [0, 1], "b": [0, 1]}, columns)
    ids = logs.records(tmp_path / "data", "valid")["ids"][:, 2] - manifest.fields[2]["start"]
    combinations = pd.DataFrame(columns | {"id": ids}).drop_duplicates()
    assert not combinations.duplicated(["a", "b"]).any()
    assert set(ids) == set(range(1, 51))
    assert scipy.stats.chisquare(combinations["id"].value_counts()).pvalue > 0.001
    swapped = combinations.merge(combinations, left_on=["a", "b"], right_on=["b", "a"])
    assert (swapped["id_x"] == swapped["id_y"]).mean() < 0.1


def test_tf_transform_opens_the_folders_vocabulary(shop):
    output = tft.TFTransformOutput(str(shop.data))
    assert b"device\tphone" in output.vocabulary_by_name("vocabulary")


def test_any_column_name_keeps_its_vocabulary(tmp_path):
    names = ["a\nb", "c\td", "c", "e\\n"]
    schema = f"label: y\nfeatures: [categorical: {json.dumps(names)}]"
    columns = {name: ["d\tp", "p"] * 20 for name in names}
    manifest = logs.prepared(tmp_path, schema, columns)
    assert manifest.vocabulary_sizes == dict.fromkeys(names, 2)
    assert logs.records(tmp_path / "data", "train")["ids"].max() == manifest.table_rows - 1


def test_a_given_vocabulary_is_tidied_as_cells_are(tmp_path):
    schema = "label: y\nfeatures: [{categorical: a, vocabulary: ['True', '7.0']}]"
    manifest = logs.prepared(tmp_path, schema, {"a": ["True", "7"] * 2})
    assert manifest.rates["train"]["a"].oov == 0
