"""Where each feature sits in a record, and in the one embedding table.

The table starts with a reserved range per vocabulary and per bucketed field. The first id of a
range means "missing", and the rest are its OOV, hash or value buckets. Known tokens follow all
the ranges, so the token on line `i` of the vocabulary file has the id `reserved + i`.
"""

import dataclasses
import re
from collections import Counter
from collections.abc import Callable
from typing import Literal, NamedTuple

from schemas.columns import Column
from schemas.errors import UserError, unknown
from schemas.features import (
    Bucketing,
    Categorical,
    Cross,
    NumberForms,
    Numeric,
    Scale,
    Timestamp,
    TokenList,
    Vocabulary,
)
from schemas.past import Counts, Past
from schemas.schema import Schema
from schemas.settings import DataSettings

MAX_TABLE_ROWS = 2**31 - 1
TIME_PARTS = {"hour": 24, "weekday": 7}
AGE_BUCKETS = 32  # An age is in bucket floor(log2(seconds)).
PAST_IDS = "past_ids"

# Integers from -3 to 2 keep a bucket each. Beyond them, this many steps grow with the logarithm.
LOG_STEPS = {"log": 88, "log_squared": 640}
SMALL_INTEGERS = range(-3, 3)


@dataclasses.dataclass(frozen=True)
class Space:
    """One vocabulary: its reserved ids, and the rule for which tokens are known."""

    name: str
    start: int
    buckets: int
    hashed: bool
    given: tuple[str, ...] | None
    min_count: int
    max_size: int | None

    @property
    def learned(self) -> bool:
        return not self.hashed and self.given is None


@dataclasses.dataclass(frozen=True)
class Field:
    """One embedded input of a model. It fills `width` columns of `ids`, from `slot` on.

    `source` counts among the token columns, the numbers or the timestamps, as `kind` says. The
    `items` and `ages` of a history or sequence have its name as their `column`, and the source of
    items is their target.
    """

    name: str
    kind: Literal["token", "list", "bucket", "time", "cross", "items", "ages"]
    column: str
    slot: int
    start: int
    buckets: int
    source: int = 0
    form: str = ""
    width: int = 1
    crossed: tuple[int, ...] = ()


class Number(NamedTuple):
    """One plain input of a model: a scaled number, or the flag that it is missing."""

    name: str
    column: str
    source: int
    form: Scale | Literal["missing"]


class Tensor(NamedTuple):
    """One tensor of a record, of shape [rows, width]."""

    dtype: str
    width: int


class RowInput(NamedTuple):
    """One input of the transform graph: these columns, side by side."""

    dtype: str
    columns: list[Column]

    @property
    def width(self) -> int:
        return sum(column.width for column in self.columns)


class Layout:
    """The fields, numbers and id ranges that a schema gives rise to."""

    def __init__(self, schema: Schema, settings: DataSettings) -> None:
        self.schema = schema
        self.reserved = 0
        self.spaces: list[Space] = []
        self.fields: list[Field] = []
        self.numbers: list[Number] = []
        self.token_spaces: list[int] = []  # The vocabulary of each token column.
        self.raw_numbers: list[tuple[str, Numeric | Counts]] = []  # A vector has an entry per item.

        self._add_tokens(settings)
        self.token_fields = list(self.fields)
        self.token_slots = self.slots
        numbers: list[tuple[str, Numeric | Counts]] = [
            *schema.of_kind(Numeric),
            *schema.of_kind(Counts),
        ]
        for column, numeric in numbers:
            items = [f"{column}[{i}]" for i in range(numeric.length or 0)] or [column]
            for name in items:
                self._add_number(name, column, numeric)
        for source, (column, stamp) in enumerate(schema.of_kind(Timestamp)):
            for part in stamp.parts:
                self._add_range(f"{column}:{part}", "time", column, TIME_PARTS[part], source, part)
        for cross in schema.features:
            if isinstance(cross, Cross):
                self._add_cross(cross)
        self.pasts, self.first_past_slot = schema.pasts, self.slots
        for past in self.pasts:
            self._add_past(past)
        self._check()

        inputs = {column.name: column for column in schema.plain}
        tokens = [inputs[field.name] for field in self.token_fields]
        self.row_inputs = {
            "token_ids": RowInput("int32", tokens),
            "token_hashes": RowInput("int32", [inputs[f.name] for f in self.crossed_tokens]),
            "item_weights": RowInput("float32", [column for column in tokens if column.items]),
            "numbers": RowInput("float32", [inputs[name] for name, _ in numbers]),
            "seconds": RowInput("float64", [c for c in inputs.values() if c.holds == "seconds"]),
        }

    def assemble[T](
        self, cells: Callable[[str, Column], T], join: Callable[[list[T], str], T]
    ) -> dict[str, T]:
        """Rows as the transform graph takes them, whether NumPy or TensorFlow holds them.

        `cells` gives one column's part of an input as [rows, width], and `join` puts such parts
        side by side, as the given dtype.
        """
        return {
            name: join([cells(name, column) for column in columns], dtype)
            for name, (dtype, columns) in self.row_inputs.items()
        }

    @property
    def slots(self) -> int:
        return self.fields[-1].slot + self.fields[-1].width if self.fields else 0

    def of_kind(self, *kinds: str) -> list[Field]:
        return [field for field in self.fields if field.kind in kinds]

    @property
    def past_fields(self) -> list[Field]:
        """The fields of histories and sequences, which come last, the newest item first."""
        return self.of_kind("items", "ages")

    @property
    def past_slots(self) -> int:
        return self.slots - self.first_past_slot

    @property
    def tensors(self) -> dict[str, Tensor]:
        """The tensors of a record. Lists fill adjacent slots, with a weight each; 0 is padding."""
        tensors = {
            "ids": Tensor("int32", self.slots),
            "numbers": Tensor("float32", len(self.numbers)),
            "item_weights": Tensor("float32", sum(f.width for f in self.of_kind("list"))),
            "label": Tensor("float32", len(self.schema.labels)),
            "weight": Tensor("float32", int(bool(self.schema.weight))),
            "group": Tensor("int64", int(bool(self.schema.group))),
        }
        return {name: tensor for name, tensor in tensors.items() if tensor.width}

    @property
    def crossed_tokens(self) -> list[Field]:
        """The token fields that are part of a cross."""
        slots = {slot for cross in self.of_kind("cross") for slot in cross.crossed}
        return [field for field in self.token_fields if field.slot in slots]

    @property
    def row_cells(self) -> int:
        return sum(tensor.width for tensor in self.tensors.values())

    def _reserve(self, buckets: int) -> int:
        start, self.reserved = self.reserved, self.reserved + 1 + buckets
        return start

    def _add_tokens(self, settings: DataSettings) -> None:
        columns: list[tuple[str, Categorical | TokenList]] = [
            *self.schema.of_kind(Categorical),
            *self.schema.of_kind(TokenList),
        ]
        sharing: dict[str, list[Vocabulary]] = {}
        for column, feature in columns:
            sharing.setdefault(feature.shared or column, []).append(feature)
        for name, features in sharing.items():
            rule = _agreed(name, features)
            buckets = rule.hash_buckets or rule.oov_buckets or settings.oov_buckets
            self.spaces.append(
                Space(
                    name,
                    self._reserve(buckets),
                    buckets,
                    hashed=bool(rule.hash_buckets),
                    given=rule.vocabulary,
                    min_count=rule.min_count or settings.min_count or 1,
                    max_size=rule.max_vocabulary or settings.max_vocabulary,
                )
            )
        index = {name: position for position, name in enumerate(sharing)}
        for source, (column, feature) in enumerate(columns):
            self.token_spaces.append(index[feature.shared or column])
            space = self.spaces[self.token_spaces[-1]]
            field = Field(column, "token", column, self.slots, space.start, space.buckets, source)
            if isinstance(feature, TokenList):
                field = dataclasses.replace(
                    field, kind="list", form=feature.pooling, width=feature.max_length
                )
            self.fields.append(field)

    def _add_range(
        self,
        name: str,
        kind: Literal["bucket", "time", "cross"],
        column: str,
        buckets: int,
        source: int = 0,
        form: str = "",
        crossed: tuple[int, ...] = (),
    ) -> None:
        start = self._reserve(buckets)
        self.fields.append(
            Field(name, kind, column, self.slots, start, buckets, source, form, crossed=crossed)
        )

    def _add_number(self, name: str, column: str, numeric: Numeric | Counts) -> None:
        source = len(self.raw_numbers)
        self.raw_numbers.append((column, numeric))
        self.numbers += [Number(f"{name}:{form}", column, source, form) for form in numeric.scale]
        if numeric.fill is None and not numeric.buckets:
            self.numbers.append(Number(f"{name}:missing", column, source, "missing"))
        for form in numeric.buckets:
            count = _bucket_count(form, numeric)
            self._add_range(f"{name}:{form}_bucket", "bucket", column, count, source, form)

    def _add_cross(self, cross: Cross) -> None:
        single = self.of_kind("token", "bucket", "time")
        slots = {f.column: f.slot for f in reversed(single)} | {f.name: f.slot for f in single}
        for name in cross.fields:
            if name not in slots:
                raise UserError(
                    "a cross combines categorical features, bucketed numbers and parts of "
                    f"timestamps: {unknown('field', name, slots)}"
                )
        title, crossed = " x ".join(cross.fields), tuple(slots[name] for name in cross.fields)
        self._add_range(title, "cross", title, cross.hash_buckets, crossed=crossed)

    def _add_past(self, past: Past) -> None:
        targets = {field.name: field for field in self.token_fields}
        for column, target in zip(past.columns, past.targets, strict=True):
            shared = targets[target]
            ids = self.slots, shared.start, shared.buckets
            self.fields.append(
                Field(
                    column.name, "items", past.name, *ids, shared.source, past.pooling, column.width
                )
            )
        if past.timed:
            ids = self.slots, self._reserve(AGE_BUCKETS), AGE_BUCKETS
            self.fields.append(
                Field(past.ages.name, "ages", past.name, *ids, width=past.ages.width)
            )

    def _check(self) -> None:
        if self.reserved > MAX_TABLE_ROWS:
            raise UserError(f"the schema's buckets exceed the limit of {MAX_TABLE_ROWS:,} ids")
        fields = [field.name for field in self.fields] + [number.name for number in self.numbers]
        columns = (name for one in self.schema.inputs for name in (one.name, one.weights) if name)
        for names in fields, [input_name(name) for name in dict.fromkeys(columns)]:
            if twice := [name for name, count in Counter(names).items() if count > 1]:
                raise UserError(f"the schema has two features named {twice[0]!r}")


def input_name(column: str) -> str:
    """A column's name in the export's signature, where TensorFlow allows few characters."""
    name = re.sub(r"\W", "_", column)
    name = re.sub(r"[^\x00-\x7f]", lambda letter: f"u{ord(letter[0]):04x}", name)
    return name if name[:1].isalpha() else f"x{name}"


def _bucket_count(form: Bucketing, numeric: NumberForms) -> int:
    return numeric.quantiles if form == "quantile" else 2 * LOG_STEPS[form] + len(SMALL_INTEGERS)


def _agreed(name: str, features: list[Vocabulary]) -> Vocabulary:
    """The settings of a shared vocabulary, which any of its columns may state."""
    settings = {}
    for key in Vocabulary.model_fields:
        values = {getattr(feature, key) for feature in features} - {None}
        if len(values) > 1:
            raise UserError(f"the columns that share the vocabulary {name!r} disagree on {key}")
        settings[key] = values.pop() if values else None
    return Vocabulary.parse(settings, f"the vocabulary {name!r}")
