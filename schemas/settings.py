"""The settings of a prepared folder, and the configuration files that carry them."""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt

from schemas.features import NumberForms
from schemas.schema import Schema, Split
from schemas.validation import NULLS, Settings
from schemas.yaml_files import bundled, read_yaml


class DataSettings(Settings):
    """How a log is prepared: the `data` section of a configuration, and pipeline.run's flags."""

    schema_name: str = Field(
        "criteo", alias="schema", description=f"{', '.join(bundled())}, or a YAML file"
    )
    split: Split | None = Field(
        None, description="time, random or none; the schema sets the default"
    )
    seed: NonNegativeInt = Field(
        0, description="seeds the random split, the thinning and the shuffle"
    )
    min_count: PositiveInt | None = Field(
        None, description="training rows that a token needs to get an id (default: by the rows)"
    )
    max_vocabulary: PositiveInt | None = Field(
        None, description="the most tokens that one vocabulary keeps"
    )
    oov_buckets: PositiveInt = Field(
        1, description="ids per vocabulary for the tokens that it lacks"
    )
    numbers: NumberForms | None = None
    max_rows: PositiveInt | None = Field(None, description="read only the first N labelled rows")
    max_bad_rows: NonNegativeInt | None = Field(
        None, description="set up to N malformed rows aside, instead of stopping"
    )
    keep_negatives: float = Field(
        1.0, gt=0, le=1, description="the share of training negatives to keep"
    )
    records: Literal["packed", "example"] = Field(
        "packed", description="packed, or example for one tf.train.Example per row"
    )

    def for_rows(self, rows: int) -> Self:
        """With a minimum count: a small log needs its rarer tokens, and a large one does not."""
        usual = 4 if rows < 1_000_000 else 10
        return self.model_copy(update={"min_count": self.min_count or usual})

    def load_schema(self) -> Schema:
        """The schema, with `numbers` in place of its own forms for numeric columns."""
        schema = Schema.load(self.schema_name)
        return schema.with_numbers(self.numbers.to_dict()) if self.numbers else schema


def read_config(name: str | None) -> dict[str, Any]:
    """Reads a named configuration or a YAML file; `data` is the pipeline's part of it."""
    return read_yaml(name, "configuration", "configs") if name else {}


def data_section(name: str | None) -> dict[str, Any]:
    section = read_config(name).get("data", "")
    return {} if section in NULLS else section
