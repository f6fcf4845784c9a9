"""What a model predicts: a click, another yes-or-no outcome, or a number."""

import re
from typing import Any, Literal, Self

import pydantic
from pydantic import PositiveFloat

from schemas.validation import OneOrMore, Settings

YES, NO = ("1", "true", "yes", "t", "y"), ("0", "false", "no", "f", "n")
MAX_LABELS = 64


class Role(Settings):
    """A column with a role. Without further settings it is written as its bare name."""

    column: str

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"column": given} if isinstance(given, str) else given


class Label(Role):
    """A click is a 1, one of the `positive` values, or a number of `at_least` a threshold."""

    positive: OneOrMore[str] = ()
    negative: OneOrMore[str] = ()
    at_least: float | None = None
    kind: Literal["binary", "number"] = "binary"
    after: str | None = None  # The label without which this one cannot happen.
    weight: PositiveFloat = 1.0  # Of its loss.

    @pydantic.model_validator(mode="after")
    def _one_rule(self) -> Self:
        if self.positive and self.at_least is not None:
            raise ValueError("give either positive or at_least")
        if self.negative and not self.positive:
            raise ValueError("negative needs positive")
        if not self.binary and (self.positive or self.at_least is not None):
            raise ValueError("a number takes no positive or at_least")
        if not self.binary and self.after:
            raise ValueError("after is for binary labels; leave a number blank where it has none")
        return self

    @property
    def binary(self) -> bool:
        return self.kind == "binary"

    def resembles(self, cell: str) -> bool:
        """Whether a cell could be this label, for telling how a file is laid out."""
        if self.at_least is not None or not self.binary:
            return bool(re.fullmatch(r"[-+]?[\d.,]+", cell))
        words = [word.lower() for word in self.positive + self.negative or YES + NO]
        return bool(self.positive and not self.negative) or cell.lower().removesuffix(".0") in words


def after_name(name: str, label: Label) -> str:
    """What the rate of a label is called, among the rows that have the one before it."""
    return f"{name}_after_{label.after}"


def parents(labels: dict[str, Label]) -> list[int | None]:
    """For each label, the position of the one that it comes after."""
    return [list(labels).index(one.after) if one.after else None for one in labels.values()]


def check_labels(labels: dict[str, Label]) -> None:
    if len(labels) > MAX_LABELS:
        raise ValueError(f"labels: a schema holds at most {MAX_LABELS}")
    earlier: list[str] = []
    for name, label in labels.items():
        if label.after and label.after not in earlier:
            raise ValueError(f"labels: {name} is after {label.after!r}, no binary label above it")
        if label.after and after_name(name, label) in labels:
            raise ValueError(f"labels: {after_name(name, label)} is the name of {name}'s rate")
        earlier += [name] * label.binary
