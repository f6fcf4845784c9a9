"""The kinds of feature that look back in time: counts, histories and sequences."""

import dataclasses
import math
import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic
from pydantic import Field, PositiveFloat

from schemas.columns import Column
from schemas.errors import unknown
from schemas.features import InColumns, Names, NumberForms, expand_ranges
from schemas.validation import OneOrMore, Settings

UNITS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
WORDS = {"live": 0.0, "all": math.inf, "never": math.inf}

Pooling = Literal["attention", "mean", "sum", "max"]


def seconds(duration: str) -> float:
    return WORDS[duration] if duration in WORDS else int(duration[:-1]) * UNITS[duration[-1]]


def duration_or(word: str) -> pydantic.AfterValidator:
    def check(text: str) -> str:
        if text != word and not re.fullmatch(r"[1-9]\d{0,8}[smhdw]", text, re.ASCII):
            raise ValueError(f"expected {word}, or a duration like 15m, 1h or 7d, got {text!r}")
        return text

    return pydantic.AfterValidator(check)


Freshness = Annotated[str, duration_or("live")]
Window = Annotated[str, duration_or("all")]
Key = Annotated[Names, Field(min_length=1)]


class Counts(NumberForms):
    """For each key and window, the earlier rows and their smoothed rate of each of `labels`."""

    length: ClassVar[None] = None

    keys: tuple[Key, ...] = Field(alias="counts", min_length=1)
    windows: OneOrMore[Window] = Field(("all",), min_length=1)
    labels: OneOrMore[str] | None = None
    smoothing: PositiveFloat = 10.0

    @pydantic.field_validator("keys", mode="before")
    @classmethod
    def _key_for_each_name(cls, given: Any) -> Any:
        entries = given if isinstance(given, list | tuple) else [given]
        return [
            key
            for one in entries
            for key in (expand_ranges((one,)) if isinstance(one, str) else [one])
        ]

    def names(self, key: tuple[str, ...], rates: int) -> list[str]:
        """A key's columns: for each window, the count and then so many rates."""
        measures = [f"{name}_rate" for name in self.labels] if self.labels else ["rate"] * rates
        return [f"{'+'.join(key)}:{one}:{w}" for w in self.windows for one in ["count", *measures]]

    def column(self, name: str) -> Column:
        return Column(name, "number", built=True)


@dataclasses.dataclass(frozen=True)
class Past:
    """A history or a sequence: lists that line up, each in the vocabulary of its target."""

    columns: tuple[Column, ...]
    targets: tuple[str, ...]
    pooling: Pooling
    timed: bool
    times: Column | None = None  # What a sequence's ages are worked out from.

    @property
    def name(self) -> str:
        return self.columns[0].name

    @property
    def ages(self) -> Column:
        """Of a `timed` one: the seconds from each item to its row."""
        first, name = self.columns[0], f"{self.name}:age"
        return Column(
            name, "number", items=first.items, separator="|", follows=self.name, built=True
        )

    @property
    def inputs(self) -> list[Column]:
        """What the export takes."""
        return [*self.columns, *[self.ages] * self.timed]

    @property
    def read(self) -> list[Column]:
        """What a table may hold."""
        return [*self.columns, self.times] if self.times else self.inputs


class Pooled(Settings):
    max_length: int = Field(50, ge=1, le=1000)
    pooling: Pooling = "attention"


class History(Pooled):
    """The items of a key's earlier rows, or of those `when` something happened."""

    item: str = Field(alias="history")
    of: Key
    when: str | None = None
    beside: Names = Field((), alias="with")

    def past(self, tokens: Mapping[str, Column]) -> Past:
        """`tokens` are the schema's categorical and list features."""
        name = f"{'+'.join(self.of)}:{self.when or 'all'}:{self.item}"
        targets = [_target("history", self.item, tokens)]
        targets += [_target("with", one, tokens, lists=True) for one in self.beside]
        columns = tuple(
            dataclasses.replace(
                target,
                name=f"{name}:{target.name}" if at else name,
                items=self.max_length,
                depth=target.items,
                separator=target.separator or "|",
                weights=None,
                follows=name,
                built=True,
            )
            for at, target in enumerate(targets)
        )
        return Past(columns, (self.item, *self.beside), self.pooling, timed=True)


class Sequence(Pooled, InColumns):
    """Earlier items that the log lists itself, and any lists that run parallel to them."""

    columns: Names = Field(alias="sequence", min_length=1)
    target: Names
    order: Literal["oldest_first", "newest_first"] = "oldest_first"
    separator: str = Field("|", min_length=1)
    times: str | None = None
    format: str | None = None

    @pydantic.model_validator(mode="after")
    def _target_for_each(self) -> Self:
        if len(self.target) != len(self.columns):
            raise ValueError(f"target takes a column for each of the {len(self.columns)} lists")
        return self

    def past(self, tokens: Mapping[str, Column]) -> Past:
        targets = [_target("target", name, tokens) for name in self.target]
        listed: dict[str, Any] = {
            "items": self.max_length,
            "separator": self.separator,
            "keeps_last": self.order == "oldest_first",
            "follows": self.columns[0],
        }
        columns = tuple(
            dataclasses.replace(one, name=name, missing=one.missing + self.missing, **listed)
            for name, one in zip(self.columns, targets, strict=True)
        )
        if not self.times:
            return Past(columns, self.target, self.pooling, timed=False)
        times = Column(self.times, "seconds", columns[0].missing, self.format, **listed)
        return Past(columns, self.target, self.pooling, timed=True, times=times)


def _target(key: str, name: str, tokens: Mapping[str, Column], lists: bool = False) -> Column:
    allowed = {one.name: one for one in tokens.values() if lists or not one.items}
    if name not in allowed:
        kind = "categorical or list feature" if lists else "categorical feature"
        raise ValueError(f"{key}: {unknown(kind, name, allowed)}")
    return allowed[name]
