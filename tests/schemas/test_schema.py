import pytest

from schemas.errors import UserError
from schemas.format.layout import Layout
from schemas.schema import Schema
from schemas.settings import DataSettings
from schemas.yaml_files import bundled
from tests.logs import SHOP_SCHEMA, schema_of


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lable: y\nfeatures: [categorical: a]", "unknown key 'lable'; did you mean 'label'"),
        ("label: y\nfeatures: [categoricl: a]", r"features\[0\].*did you mean 'categorical'"),
        ("label: y\nfeatures: [{numeric: a, scael: log}]", "'scael'; did you mean 'scale'"),
        ("label: y\nfeatures: [{numeric: a, scale: zscore}]", "scale.*did you mean 'z_score'"),
        ("label: y\nfeatures: [{list: a, max_length: 0}]", "max_length.*greater than or equal"),
        ("label: y\nfeatures: [categorical: [a, y]]", "'y' is the label"),
        ("label: y\nfeatures: [categorical: a, numeric: A]", "'a' is declared twice"),
        ("label: y\ncolumns: [y, ab]\nfeatures: [categorical: abc]", "did you mean 'ab'"),
        ("label: y\nfeatures: [categorical: a1..a99999]", "1 to 10,000 columns"),
        ("label: y\nfeatures: [categorical: [a, b], cross: [a, c]]", "unknown field 'c'"),
        ("label: y\nencoding: klingon\nfeatures: [categorical: a]", "unknown encoding"),
        ("features: [categorical: a]", "label: give either this key"),
        (
            "label: y\nfeatures: [{categorical: a, shared: s, min_count: 2},"
            " {categorical: b, shared: s, min_count: 3}]",
            "disagree on min_count",
        ),
    ],
)
def test_a_mistake_names_its_key(text, message):
    with pytest.raises(UserError, match=message):
        Layout(schema_of(text), DataSettings())


def test_yaml_words_and_numbers_stay_as_typed(tmp_path):
    path = tmp_path / "schema.yaml"
    path.write_text("label: no\nfeatures: [{categorical: on, vocabulary: [007, yes, 1e3, null]}]")
    schema = Schema.load(str(path))
    assert schema.label.column == "no"
    assert schema.features[0].vocabulary == ("007", "yes", "1e3", "null")


def test_ranges_expand():
    schema = schema_of("label: y\nfeatures: [numeric: [a8..a10, b1..2, c09..c10]]")
    assert schema.input_columns == ["a8", "a9", "a10", "b1", "b2", "c09", "c10"]


@pytest.mark.parametrize("name", bundled())
def test_bundled_schemas_survive_a_round_trip(name):
    schema = Schema.load(name)
    assert Schema.parse(schema.to_dict(), name) == schema


def test_movielens_never_reads_the_rating():
    assert "rating" not in Schema.load("movielens").training_columns


def test_reserved_ranges_tile_the_start_of_the_table():
    layout = Layout(schema_of(SHOP_SCHEMA), DataSettings(oov_buckets=3))
    ranges = sorted({(field.start, field.buckets) for field in layout.fields})
    ids = [start + offset for start, buckets in ranges for offset in range(1 + buckets)]
    assert ids == list(range(layout.reserved))


ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]\n" for n in range(10)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "label: y\nfeatures: [categorical: a]\nfeatures: [numeric: b]",
            "line 3: the key 'features' is given twice",
        ),
        ("label: y\nfeatures: [{list: a, pooling: sum, pooling: max}]", "'pooling' is given twice"),
        ("label: " + "[" * 3000 + "]" * 3000, "may nest 32 deep"),
        (ALIASES, "with its aliases written out"),
        ("label: &a [*a]", "not valid YAML"),
    ],
    ids=["features", "inner key", "deep", "aliases", "cycle"],
)
def test_yaml_that_would_lose_a_key_or_exhaust_the_parser_is_refused(tmp_path, text, message):
    (tmp_path / "schema").write_text(text)
    with pytest.raises(UserError, match=message):
        Schema.load(str(tmp_path / "schema"))


def test_a_key_with_no_near_miss_gets_the_list_of_keys():
    with pytest.raises(
        UserError, match=r"unknown key 'merge' \(one of .*label, labels, features, "
    ):
        schema_of("label: y\nfeatures: [categorical: a]\nmerge: items.csv")
