"""A log's schema: its labels, its features, its side tables and how its files are written."""

import dataclasses
import fnmatch
import posixpath
import re
from collections import Counter
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import Field, NonNegativeInt

from schemas.columns import Column
from schemas.errors import unknown
from schemas.features import MAX_COLUMNS, Categorical, Cross, Numeric, Timestamp, TokenList
from schemas.files import storage
from schemas.labels import Label, Role, check_labels
from schemas.past import Counts, Freshness, History, Past, Sequence
from schemas.tables import Join, Spelling
from schemas.validation import OneOrMore, Settings
from schemas.yaml_files import bundled, read_yaml

Split = Literal["time", "random", "none"]

SPELLING = {*Spelling.model_fields, "format", "table"}
FLAG_DEFAULTS = {"split", "max_bad_rows"}

KINDS: dict[str, type[Settings]] = {
    "categorical": Categorical,
    "list": TokenList,
    "numeric": Numeric,
    "timestamp": Timestamp,
    "cross": Cross,
    "counts": Counts,
    "history": History,
    "sequence": Sequence,
}


def _choose_kind(entry: Any) -> Any:
    if isinstance(entry, tuple(KINDS.values())):
        return entry
    keys = list(entry) if isinstance(entry, dict) else []
    for key in keys:
        if key in KINDS:
            return KINDS[key].model_validate(entry)
    if keys:
        raise ValueError(unknown("kind of feature", str(keys[0]), KINDS))
    raise ValueError(f"expected an entry such as 'categorical: COLUMN', got {entry!r}")


Plain = Categorical | TokenList | Numeric | Timestamp
Feature = Annotated[
    Plain | Cross | Counts | History | Sequence, pydantic.BeforeValidator(_choose_kind)
]


class Time(Role):
    """The column that orders rows, for a split by time and for what each row has seen."""

    format: str | None = None


class Schema(Spelling):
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
    missing: OneOrMore[str] = ()
    join: OneOrMore[Join] = ()
    freshness: Freshness = "1d"

    @classmethod
    def load(cls, name: str) -> Self:
        """Loads a bundled schema by name, or a YAML file, beside which its tables lie."""
        schema = cls.parse(read_yaml(name, "schema"), name)
        return schema if name in bundled() else schema.beside(name)

    def beside(self, file: str) -> Self:
        """This schema with its tables' paths taken from the folder of a file."""
        folder = posixpath.dirname(storage.absolute(file))
        return self.with_joins(
            [{"table": storage.absolute(one.table, folder)} for one in self.join]
        )

    def located(self, first_input: str) -> Self:
        """A bundled schema's tables lie beside the log, or in its folder."""
        if not self.join:
            return self
        return self.beside(f"{first_input}/log" if storage.is_folder(first_input) else first_input)

    def with_joins(self, changes: list[dict[str, Any]]) -> Self:
        joins = zip(self.join, changes, strict=True)
        return self.model_copy(update={"join": tuple(j.model_copy(update=c) for j, c in joins)})

    def joins_with(self, path: str) -> bool:
        """Whether a file is one of its side tables, or a part of one."""
        tables = [join.table for join in self.join]
        return any(f"{path}/".startswith(f"{t}/") or fnmatch.fnmatchcase(path, t) for t in tables)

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

    def label_at(self, name: str) -> int | None:
        """The position of the binary label that has this name, or else this column."""
        binary = [(at, own, one) for at, (own, one) in enumerate(self.labels.items()) if one.binary]
        named = [at for at, own, _ in binary if own == name]
        return next(iter(named + [at for at, _, one in binary if one.column == name]), None)

    def rated(self, counts: Counts) -> list[int]:
        """The positions of the labels whose rates these counts give."""
        binary = {name: at for at, (name, one) in enumerate(self.labels.items()) if one.binary}
        for name in set(counts.labels or ()) - binary.keys():
            raise ValueError(f"counts: {unknown('binary label', name, binary)}")
        return [
            binary[name] for name in ([*binary][:1] if counts.labels is None else counts.labels)
        ]

    def entries[Kind](self, kind: type[Kind]) -> list[Kind]:
        return [one for one in self.features if isinstance(one, kind)]

    def of_kind[Kind](self, kind: type[Kind]) -> list[tuple[str, Kind]]:
        """Each column that holds this kind of feature, with its declaration."""
        return [(name, one) for name, one in self._declared() if isinstance(one, kind)]

    @property
    def plain(self) -> list[Column]:
        """How each feature's column is read, in their order, but for histories and sequences."""
        columns = (feature.column(name) for name, feature in self._declared())
        return [
            one if one.built else dataclasses.replace(one, missing=self.missing + one.missing)
            for one in columns
        ]

    @property
    def tokens(self) -> dict[str, Column]:
        return {one.name: one for one in self.plain if one.holds == "token"}

    @property
    def pasts(self) -> list[Past]:
        entries = [one for one in self.features if isinstance(one, History | Sequence)]
        tokens = self.tokens if entries else {}
        return [one.past(tokens) for one in entries]

    @property
    def inputs(self) -> list[Column]:
        """The columns that the export takes."""
        return self.plain + [column for past in self.pasts for column in past.inputs]

    @property
    def keys(self) -> dict[str, Column]:
        """The columns that rows are joined, counted or remembered by, and how each is read."""
        keys = [tuple(one.by) for one in self.join] + [one.of for one in self.entries(History)]
        keys += [key for one in self.entries(Counts) for key in one.keys]
        tokens = self.tokens if keys else {}
        return {
            name: tokens.get(name, Column(name, "token", self.missing))
            for key in keys
            for name in key
        }

    @property
    def read(self) -> list[Column]:
        """Every column that a prediction reads, from its row or from what is added to that."""
        pasts = [column for past in self.pasts for column in past.read]
        return list(dict.fromkeys([*self.plain, *pasts, *self.keys.values()]))

    @property
    def flags(self) -> list[str]:
        """The 0/1 columns, besides labels, that say which rows enter a history."""
        names = dict.fromkeys(one.when for one in self.entries(History))
        return [name for name in names if name and self.label_at(name) is None]

    @property
    def remembers(self) -> bool:
        """Whether a row's features depend on other rows."""
        return any(isinstance(one, Counts | History) for one in self.features)

    @property
    def needs_time(self) -> bool:
        """Whether a prediction needs its row's time."""
        return bool(self.time) and (self.remembers or any(s.times for s in self.entries(Sequence)))

    @property
    def added_columns(self) -> list[str]:
        """The columns that a row gets from side tables and earlier rows, if it lacks them."""
        joined = [name for one in self.join for name in one.provides]
        return joined + [column.name for column in self.read if column.built]

    @property
    def input_columns(self) -> list[str]:
        """The names of the log's own columns that a prediction needs."""
        read, added = self.read, set(self.added_columns)
        names = [one.name for one in read] + [one.weights for one in read if one.weights]
        names += [self.time.column] if self.time and self.needs_time else []
        return [name for name in dict.fromkeys(names) if name not in added]

    @property
    def role_columns(self) -> list[str]:
        """The columns that a labelled file must have, whatever its features."""
        roles = [*self.label_columns, self.weight, self.group, self.time and self.time.column]
        return [name for name in roles if name] + self.flags

    @property
    def event_columns(self) -> list[str]:
        """The log's own columns that a row needs, to enter the counts and histories."""
        names = [name for one in self.entries(History) for name in (one.item, *one.beside)]
        names += [*self.keys, *self.label_columns, *self.flags]
        names += [self.time.column] if self.time else []
        added = set(self.added_columns)
        return [name for name in dict.fromkeys(names) if name not in added]

    @property
    def training_columns(self) -> list[str]:
        return list(dict.fromkeys(self.role_columns + self.input_columns))

    @property
    def time_column(self) -> Column | None:
        """How the time is read. It shares what a timestamp feature on its column says."""
        if not self.time:
            return None
        features = (c for c in self.plain if c.name == self.time.column and c.holds == "seconds")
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

    def _declared(self) -> list[tuple[str, Plain | Counts]]:
        declared: list[tuple[str, Plain | Counts]] = []
        for one in self.features:
            if isinstance(one, Counts):
                rates = len(self.rated(one))
                declared += [(name, one) for key in one.keys for name in one.names(key, rates)]
            elif isinstance(one, Plain):
                declared += [(name, one) for name in one.columns]
        return declared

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
        listed = [column.name for past in self.pasts for column in past.read]
        used = [*(name for name, _ in self._declared()), *weights, *listed]
        if not self._declared():
            raise ValueError("features: a schema needs a feature besides crosses")
        if max(len(used) + 1, len(self.columns)) > MAX_COLUMNS:
            raise ValueError(f"a schema holds at most {MAX_COLUMNS:,} columns")
        features = {name.casefold() for name in [*used, *self.keys]}
        if leaks := [name for name in self.label_columns if name.casefold() in features]:
            raise ValueError(f"features: {leaks[0]!r} is the label")
        for key, names in ("features", used), ("columns", self.columns):
            counts = Counter(name.casefold() for name in names)
            if twice := [name for name in names if counts[name.casefold()] > 1]:
                raise ValueError(f"{key}: the column {twice[0]!r} is declared twice")
        needed = self.role_columns if self.join else self.training_columns
        for name in needed if self.columns else ():
            if name not in self.columns:
                raise ValueError(f"columns: {unknown('column', name, self.columns)}")
        return self

    @pydantic.model_validator(mode="after")
    def _check_keys_and_times(self) -> Self:
        for name, column in self.keys.items():
            if column.items:
                raise ValueError(f"{name!r} is a list, and a key takes one value for each row")
        if self.time:
            return self
        if any(past.timed for past in self.pasts):
            raise ValueError("time: a history, or a sequence with times, needs this key")
        if any(one.windows != ("all",) for one in self.entries(Counts)):
            raise ValueError("time: counts in windows need this key")
        return self


def _meaning(part: Any) -> Any:
    """A schema's keys, less those that say how files are written and the defaults for flags."""
    if isinstance(part, dict):
        return {
            key: _meaning(value)
            for key, value in part.items()
            if key not in SPELLING | FLAG_DEFAULTS | {"provides"}
        }
    return list(map(_meaning, part)) if isinstance(part, list) else part
