"""The kinds of feature that a schema can declare.

A kind is a class here, whose `column` says how its cells are read, and a rule in
`schemas.format.layout` for the model inputs that it gives. `schemas.past` has the kinds that look
back in time.
"""

import re
from typing import Annotated, Literal, Self

import pydantic
from pydantic import Field, PositiveInt

from schemas.columns import Column
from schemas.validation import OneOrMore, Settings

MAX_COLUMNS = 10_000


def expand_ranges(names: tuple[str, ...]) -> tuple[str, ...]:
    """Spells out ranges: `I1..I3` and `I1..3` both stand for I1, I2 and I3."""
    expanded: list[str] = []
    for name in names:
        if match := re.fullmatch(r"(.*?)(\d+)\.\.(?:\1)?(\d+)", name):
            stem, first, last = match.groups()
            numbers = range(int(first), int(last) + 1)
            if not 0 < numbers.stop - numbers.start <= MAX_COLUMNS:
                raise ValueError(f"the range {name!r} must hold 1 to {MAX_COLUMNS:,} columns")
            expanded += [stem + str(number).zfill(len(first)) for number in numbers]
        else:
            expanded.append(name)
        if len(expanded) > MAX_COLUMNS:
            raise ValueError(f"a schema holds at most {MAX_COLUMNS:,} columns")
    return tuple(expanded)


Names = Annotated[OneOrMore[str], pydantic.AfterValidator(expand_ranges)]
Scale = Literal["min_max", "max", "z_score", "log", "log_z_score", "square", "sqrt"]
Bucketing = Literal["quantile", "log", "log_squared"]


class Vocabulary(Settings):
    """How tokens become ids. A setting left out here comes from the pipeline's own."""

    shared: str | None = None
    vocabulary: OneOrMore[str] | None = None
    hash_buckets: PositiveInt | None = None
    min_count: PositiveInt | None = None
    max_vocabulary: PositiveInt | None = None
    oov_buckets: PositiveInt | None = None

    @pydantic.model_validator(mode="after")
    def _one_source(self) -> Self:
        learned = self.min_count or self.max_vocabulary
        if self.hash_buckets and (learned or self.vocabulary or self.oov_buckets):
            raise ValueError("hash_buckets replaces the vocabulary and its settings")
        if self.vocabulary and learned:
            raise ValueError("a given vocabulary takes no min_count or max_vocabulary")
        if self.vocabulary and len(set(self.vocabulary) - {""}) < len(self.vocabulary):
            raise ValueError("the tokens of a given vocabulary must be distinct and not empty")
        return self


class InColumns(Settings):
    """A feature that is read from columns, in which `missing` adds to the schema's markers."""

    missing: OneOrMore[str] = ()


class Categorical(Vocabulary, InColumns):
    """One token per row."""

    columns: Names = Field(alias="categorical")
    lowercase: bool = False

    def column(self, name: str) -> Column:
        return Column(name, "token", self.missing, lowercase=self.lowercase)


class TokenList(Vocabulary, InColumns):
    """Several tokens per row, pooled into one embedding."""

    columns: Names = Field(alias="list")
    separator: str = Field("|", min_length=1)
    max_length: int = Field(10, ge=1, le=1000)
    pooling: Literal["mean", "sum", "max"] = "mean"
    keep: Literal["first", "last"] = "first"
    weights: str | None = None
    weight_separator: str | None = None
    lowercase: bool = False

    @pydantic.model_validator(mode="after")
    def _one_source_of_weights(self) -> Self:
        if self.weights and self.weight_separator:
            raise ValueError("give either weights or weight_separator")
        return self

    def column(self, name: str) -> Column:
        return Column(
            name,
            "token",
            self.missing,
            lowercase=self.lowercase,
            items=self.max_length,
            separator=self.separator,
            keeps_last=self.keep == "last",
            weights=self.weights,
            weight_separator=self.weight_separator,
        )


class NumberForms(Settings):
    """The model inputs that are made from a number."""

    fill: float | None = None
    scale: OneOrMore[Scale] = ("log_z_score",)
    buckets: OneOrMore[Bucketing] = ("quantile",)
    quantiles: int = Field(32, ge=2, le=1000)

    @pydantic.model_validator(mode="after")
    def _has_a_form(self) -> Self:
        if not self.scale and not self.buckets:
            raise ValueError("a number needs a scale or buckets")
        return self


class Numeric(NumberForms, InColumns):
    """A number per row, or a vector of `length` numbers."""

    columns: Names = Field(alias="numeric")
    length: int | None = Field(None, ge=1, le=MAX_COLUMNS)
    separator: str = Field("|", min_length=1)

    def column(self, name: str) -> Column:
        return Column(
            name, "number", self.missing, items=self.length or 0, separator=self.separator
        )


class Timestamp(InColumns):
    """The hour and weekday of a point in time."""

    columns: Names = Field(alias="timestamp")
    format: str | None = None
    parts: OneOrMore[Literal["hour", "weekday"]] = Field(("hour", "weekday"), min_length=1)

    def column(self, name: str) -> Column:
        return Column(name, "seconds", self.missing, self.format)


class Cross(Settings):
    """A hashed combination of fields, for the wide part of a model."""

    fields: Names = Field(alias="cross", min_length=2)
    hash_buckets: PositiveInt = 100_000
