"""Every setting of a training run."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from schemas.errors import UserError, unknown
from schemas.features import Names
from schemas.settings import DataSettings
from schemas.validation import OneOrMore, Settings
from schemas.yaml_files import parse_yaml
from trainer import defaults
from trainer.models import CUSTOM, MODELS

DEFAULT_MODEL = "deepfm"
USUAL_RATES = {"adagrad": 0.03, "adam": 0.001, "ftrl": 0.03}


class Optimizer(Settings):
    """How one part of the model is updated. Gradients are summed over a batch."""

    name: Literal["adagrad", "adam", "ftrl"]
    rate: PositiveFloat = Field(default_factory=lambda given: USUAL_RATES.get(given.get("name"), 1))
    initial_accumulator: PositiveFloat = 1.0
    l1: NonNegativeFloat = 0.0
    l2: NonNegativeFloat = 0.0

    @pydantic.model_validator(mode="after")
    def _l1_needs_ftrl(self) -> Self:
        if self.l1 and self.name != "ftrl":
            raise ValueError("l1 needs the ftrl optimizer")
        return self


class Config(Settings):
    """docs/models.md describes each key. Those without a default here follow the data."""

    model: str = DEFAULT_MODEL
    dimension: PositiveInt = 16
    hidden: OneOrMore[PositiveInt] = (256, 128)
    cross_layers: PositiveInt = 2
    dropout: OneOrMore[Annotated[float, Field(ge=0, lt=1)]]
    batch_norm: bool = False
    numbers: Literal["plain", "embedded", "linear", "none"] = "plain"
    deep: Names | None = None
    wide: Names | None = None
    initial_deviation: PositiveFloat = 0.01

    embedding_optimizer: Optimizer
    wide_optimizer: Optimizer
    dense_optimizer: Optimizer
    schedule: Literal["decay", "plateau", "constant"] = "decay"
    epochs: NonNegativeInt
    batch_size: PositiveInt
    seed: int = Field(0, ge=0, lt=2**31)

    strategy: Literal["auto", "mirrored", "multi_worker"] = "auto"
    xla: bool | None = None
    mixed_precision: bool = False
    checkpoint_rows: PositiveInt = 4_000_000

    data: dict[str, Any] | None = None

    @classmethod
    def resolve(cls, given: dict[str, Any], source: str, rows: int = 4, clicks: int = 1) -> Self:
        """The given settings, over the defaults for this many training rows and clicks."""
        model = str(given.get("model", DEFAULT_MODEL))
        return cls.parse(merge(defaults.for_data(model, rows, clicks), given), source)

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if self.model not in (*MODELS, CUSTOM):
            raise ValueError(f"{unknown('model', self.model, MODELS)} (one of {', '.join(MODELS)})")
        if len(self.dropout) not in (1, len(self.hidden)):
            raise ValueError(
                f"dropout takes one rate, or one for each of {len(self.hidden)} layers"
            )
        DataSettings.parse(self.data or {}, "data")
        return self

    @property
    def layers(self) -> list[tuple[int, float]]:
        """The width and dropout rate of each hidden layer."""
        rates = self.dropout * len(self.hidden) if len(self.dropout) == 1 else self.dropout
        return list(zip(self.hidden, rates, strict=True))


def merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Settings with changes applied. Naming another optimizer drops the old one's settings."""
    merged = dict(base)
    for key, value in changes.items():
        old, new = (
            {"name": one} if key.endswith("_optimizer") and isinstance(one, str) else one
            for one in (merged.get(key), value)
        )
        merged[key] = new
        if isinstance(old, dict) and isinstance(new, dict):
            name = old.get("name", new.get("name"))
            merged[key] = merge(old, new) if new.get("name", name) == name else new
    return merged


def assignments(texts: Iterable[str]) -> dict[str, Any]:
    """Settings from `KEY=VALUE` texts, such as `hidden=[400,400]` or `wide_optimizer.l1=2`."""
    settings: dict[str, Any] = {}
    for text in texts:
        path, equals, written = text.partition("=")
        if not equals:
            raise UserError(f"--set takes KEY=VALUE, got {text!r}")
        is_list = "," in written and written[:1] not in "[{"
        value = parse_yaml(f"[{written}]" if is_list else written, f"--set {path}")
        *parents, key = path.split(".")
        place = settings
        for parent in parents:
            if not isinstance(place.setdefault(parent, {}), dict):
                place[parent] = {"name": place[parent]}
            place = place[parent]
        place[key] = value
    return settings
