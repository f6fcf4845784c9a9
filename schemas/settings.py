"""The settings of a prepared folder, and the configuration files that carry them."""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt

from schemas.features import NumberForms
from schemas.schema import Schema, Split
from schemas.validation import NULLS, Settings
from schemas.yaml_files import read_yaml


class DataSettings(Settings):
    """How a log is prepared: the `data` section of a configuration, and pipeline.run's flags."""

    schema_name: str = Field("criteo", alias="schema")
    split: Split | None = None
    seed: NonNegativeInt = 0
    min_count: PositiveInt | None = None
    max_vocabulary: PositiveInt | None = None
    oov_buckets: PositiveInt = 1
    numbers: NumberForms | None = None
    max_rows: PositiveInt | None = None
    max_bad_rows: NonNegativeInt = 0
    keep_negatives: float = Field(1.0, gt=0, le=1)
    records: Literal["packed", "example"] = "packed"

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
