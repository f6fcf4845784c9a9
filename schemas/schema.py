"""A log's schema: its label, its features and how its files are written."""

import codecs
import dataclasses
import re
from collections import Counter
from typing import Any, Literal, Self, TypeVar

import pydantic
from pydantic import Field, NonNegativeInt

from schemas.columns import Column
from schemas.errors import unknown
from schemas.features import (
    MAX_COLUMNS,
    Categorical,
    Cross,
    Feature,
    Names,
    Numeric,
    Timestamp,
    TokenList,
)
from schemas.labels import Label, Role, check_labels
from schemas.validation import OneOrMore, Settings
from schemas.yaml_files import read_yaml

Split = Literal["time", "random", "none"]
Kind = TypeVar("Kind")

SPELLING = {"columns", "decimal", "encoding", "format", "header", "quoted", "separator"}
FLAG_DEFAULTS = {"split", "max_bad_rows"}


class Time(Role):
    """The column that orders rows for a split by time."""

    format: str | None = None


class Schema(Settings):
    """Everything the pipeline knows about a log. docs/schema.md is the reference."""

    only_label: Label | None = Field(None, alias="label")
    named_labels: dict[str, Label] = Field(default_factory=dict, alias="labels")
    features: tuple[Feature, ...] = Field(min_length=1)
    weight: str | None = None
    key: str | None = None
    group: str | None = None
    time: Time | None = None
    split: Split = Field(default_factory=lambda given: "time" if given.get("time") else "random")
    max_bad_rows: NonNegativeInt = 0

    columns: Names = ()
    separator: str | None = Field(None, pattern=r"^[^\x00\r\n]{1,8}$")
    header: bool | None = None
    quoted: bool = True
    decimal: Literal[".", ","] | None = None
    encoding: str = "utf-8"
    missing: OneOrMore[str] = ()

    @classmethod
    def load(cls, name: str) -> Self:
        """Loads a bundled schema by name, or a YAML file."""
        return cls.parse(read_yaml(name, "schema"), name)

    @property
    def labels(self) -> dict[str, Label]:
        """Each label by the name of its prediction."""
        if only := self.only_label:
            return {"probability" if only.binary else "prediction": only}
        return self.named_labels

    @property
    def label(self) -> Label:
        """The first label."""
        return next(iter(self.labels.values()))

    @property
    def label_columns(self) -> list[str]:
        return list(dict.fromkeys(label.column for label in self.labels.values()))

    def of_kind(self, kind: type[Kind]) -> list[tuple[str, Kind]]:
        """Each column that holds this kind of feature, with its declaration."""
        return [(name, one) for name, one in self._declared() if isinstance(one, kind)]

    @property
    def inputs(self) -> list[Column]:
        """How each feature's column is read, in the order of their declarations."""
        columns = (feature.column(name) for name, feature in self._declared())
        return [dataclasses.replace(one, missing=self.missing + one.missing) for one in columns]

    @property
    def input_columns(self) -> list[str]:
        """The names of the columns that a model needs for a prediction."""
        weights = [one.weights for _, one in self.of_kind(TokenList) if one.weights]
        return list(dict.fromkeys([name for name, _ in self._declared()] + weights))

    @property
    def training_columns(self) -> list[str]:
        """The columns that a labelled file must have."""
        roles = [*self.label_columns, self.weight, self.group, self.time and self.time.column]
        return list(dict.fromkeys([name for name in roles if name] + self.input_columns))

    @property
    def time_column(self) -> Column | None:
        """How the time is read. It shares what a timestamp feature on its column says."""
        if not self.time:
            return None
        features = (c for c in self.inputs if c.name == self.time.column and c.holds == "seconds")
        column = next(features, Column(self.time.column, "seconds", self.missing))
        return dataclasses.replace(column, format=self.time.format or column.format)

    def with_numbers(self, forms: dict[str, Any]) -> Self:
        """This schema with the given settings on every numeric feature."""
        features = [
            one.to_dict() | forms if isinstance(one, Numeric) else one for one in self.features
        ]
        return self.parse(self.to_dict() | {"features": features}, "numbers")

    def means(self, other: Self) -> bool:
        """Whether the two differ at most in how files are written."""
        return bool(_meaning(other.to_dict()) == _meaning(self.to_dict()))

    def _declared(self) -> list[tuple[str, Categorical | TokenList | Numeric | Timestamp]]:
        plain = [one for one in self.features if not isinstance(one, Cross)]
        return [(name, one) for one in plain for name in one.columns]

    @pydantic.field_validator("separator")
    @classmethod
    def _typed_tab(cls, separator: str | None) -> str | None:
        """YAML reads an escape only inside double quotes."""
        return "\t" if separator in ("\\t", "tab") else separator

    @pydantic.field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            return codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"unknown encoding {name!r}") from None

    @pydantic.model_validator(mode="after")
    def _check_labels(self) -> Self:
        if bool(self.only_label) == bool(self.named_labels):
            raise ValueError("label: give either this key, or `labels` for several")
        for name in self.named_labels:
            if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
                raise ValueError(f"labels: a name is letters, digits and _, which {name!r} is not")
        check_labels(self.labels)
        return self

    @pydantic.model_validator(mode="after")
    def _check_columns(self) -> Self:
        weights = {one.weights for _, one in self.of_kind(TokenList) if one.weights}
        used = [*(name for name, _ in self._declared()), *weights]
        if not self._declared():
            raise ValueError("features: a schema needs a feature besides crosses")
        if max(len(used) + 1, len(self.columns)) > MAX_COLUMNS:
            raise ValueError(f"a schema holds at most {MAX_COLUMNS:,} columns")
        features = {name.casefold() for name in used}
        if leaks := [name for name in self.label_columns if name.casefold() in features]:
            raise ValueError(f"features: {leaks[0]!r} is the label")
        for key, names in ("features", used), ("columns", self.columns):
            counts = Counter(name.casefold() for name in names)
            if twice := [name for name in names if counts[name.casefold()] > 1]:
                raise ValueError(f"{key}: the column {twice[0]!r} is declared twice")
        if self.header is False and not self.columns:
            raise ValueError("columns: a file without a header needs its columns listed")
        for name in self.training_columns if self.columns else ():
            if name not in self.columns:
                raise ValueError(f"columns: {unknown('column', name, self.columns)}")
        return self


def _meaning(part: Any) -> Any:
    """A schema's keys, less those that say how files are written and the defaults for flags."""
    if isinstance(part, dict):
        return {
            key: _meaning(value)
            for key, value in part.items()
            if key not in SPELLING | FLAG_DEFAULTS
        }
    return list(map(_meaning, part)) if isinstance(part, list) else part
