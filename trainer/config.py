"""Every setting of a training run."""

import math
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from schemas.errors import UserError, unknown
from schemas.features import Names
from schemas.settings import DataSettings
from schemas.validation import OneOrMore, Settings, parse_yaml
from trainer.models import MODELS

CUSTOM = "custom"


class Optimizer(Settings):
    """How one part of the model is updated. Gradients are summed over a batch."""

    name: Literal["adagrad", "adam", "ftrl"]
    rate: PositiveFloat
    initial_accumulator: PositiveFloat = 1.0
    l1: NonNegativeFloat = 0.0
    l2: NonNegativeFloat = 0.0

    @pydantic.model_validator(mode="after")
    def _l1_needs_ftrl(self) -> Self:
        if self.l1 and self.name != "ftrl":
            raise ValueError("l1 needs the ftrl optimizer")
        return self


USUAL_RATES = {"adagrad": 0.03, "adam": 0.001, "ftrl": 0.03}
PARTS = {
    "embedding_optimizer": Optimizer(name="adagrad", rate=0.03),
    "wide_optimizer": Optimizer(name="adagrad", rate=0.03),
    "dense_optimizer": Optimizer(name="adam", rate=0.001),
}
MODEL_PARTS = {"wide_deep": {"wide_optimizer": Optimizer(name="ftrl", rate=0.03, l1=0.5)}}


class Config(Settings):
    """docs/models.md describes each key. `epochs` and `batch_size` follow the data unless set."""

    model: str = "deepfm"
    dimension: PositiveInt = 16
    hidden: OneOrMore[PositiveInt] = (256, 128)
    cross_layers: PositiveInt = 2
    dropout: OneOrMore[Annotated[float, Field(ge=0, lt=1)]] = (0.0,)
    batch_norm: bool = False
    numbers: Literal["plain", "embedded", "linear", "none"] = "plain"
    deep: Names | None = None
    wide: Names | None = None
    initial_deviation: PositiveFloat = 0.01
    id_dropout: float = Field(0.0, ge=0, lt=1)

    embedding_optimizer: Optimizer
    wide_optimizer: Optimizer
    dense_optimizer: Optimizer
    schedule: Literal["decay", "plateau", "constant"] = "decay"
    epochs: NonNegativeInt | None = None
    batch_size: PositiveInt | None = None
    seed: int = Field(0, ge=0, lt=2**31)

    strategy: Literal["auto", "mirrored", "multi_worker"] = "auto"
    xla: bool | None = None
    mixed_precision: bool = False
    checkpoint_rows: PositiveInt = 4_000_000

    data: dict[str, Any] | None = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _complete_optimizers(cls, given: Any) -> Any:
        """An optimizer may be given in part, or by its name alone."""
        if not isinstance(given, dict):
            return given
        completed = dict(given)
        for part, default in (PARTS | MODEL_PARTS.get(str(given.get("model")), {})).items():
            chosen = given.get(part, {})
            chosen = {"name": chosen} if isinstance(chosen, str) else chosen
            if isinstance(chosen, dict):
                name = str(chosen.get("name", default.name))
                usual = {"rate": USUAL_RATES.get(name, default.rate)}
                completed[part] = (default.to_dict() if name == default.name else usual) | chosen
        return completed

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

    def for_data(self, rows: int, clicks: int) -> Self:
        """This config with the epochs and batch size that suit the training rows."""
        batch_size = self.batch_size or min(1024, max(64, 2 ** round(math.log2(rows / 400))))
        epochs = max(1, min(8, round((500_000 / rows) ** 0.5)))
        chosen = {
            "batch_size": batch_size,
            "epochs": epochs if self.epochs is None else self.epochs,
        }
        return self.model_copy(update=chosen)


def merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Settings with changes applied. Naming another optimizer drops the old one's settings."""
    merged = dict(base)
    for key, value in changes.items():
        old = merged.get(key)
        old = {"name": old} if key in PARTS and isinstance(old, str) else old
        merged[key] = value
        if isinstance(old, dict) and isinstance(value, dict):
            renamed = value.get("name", old.get("name")) != old.get("name")
            merged[key] = value if renamed else merge(old, value)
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
