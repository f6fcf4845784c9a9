"""Every setting of a training run."""

import functools
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from schemas.errors import UserError, unknown
from schemas.features import Names
from schemas.settings import DataSettings
from schemas.validation import OneOrMore, Settings
from schemas.yaml_files import parse_yaml
from trainer import defaults, models
from trainer.models import CUSTOM, MODELS

DEFAULT_MODEL = "deepfm"
MOST_MEMBERS = 64
USUAL_RATES = {"adagrad": 0.03, "adam": 0.001, "ftrl": 0.03}


class Optimizer(Settings):
    """How one part of the model is updated. Gradients are summed over a batch."""

    name: Literal["adagrad", "adam", "ftrl"]
    rate: PositiveFloat = Field(default_factory=lambda given: USUAL_RATES.get(given.get("name"), 1))
    initial_accumulator: PositiveFloat = 1.0
    l1: NonNegativeFloat = 0.0
    l2: NonNegativeFloat = 0.0
    table_l2: NonNegativeFloat = 0.0

    @pydantic.model_validator(mode="after")
    def _check_penalties(self) -> Self:
        if self.l1 and self.name != "ftrl":
            raise ValueError("l1 needs the ftrl optimizer")
        if self.table_l2 and self.name == "ftrl":
            raise ValueError("table_l2 needs adagrad or adam; ftrl's l2 holds for every row")
        return self


class Config(Settings):
    """The settings of every model. docs/models.md describes each key.

    Those without a default here follow the data, and those with a description are flags too.
    """

    other_models_keys: ClassVar[frozenset[str]] = frozenset()

    model: str = Field(DEFAULT_MODEL, description=", ".join(MODELS))
    dimension: PositiveInt = 16
    hidden: OneOrMore[PositiveInt] = (256, 128)
    dropout: OneOrMore[Annotated[float, Field(ge=0, lt=1)]]
    batch_norm: bool = False
    numbers: Literal["plain", "embedded", "linear", "none"] = "plain"
    deep: Names | None = None
    wide: Names | None = None
    initial_deviation: PositiveFloat = 0.01
    oov_rate: float = Field(0.005, ge=0, le=0.1)
    ensemble: int = Field(1, ge=1, le=MOST_MEMBERS)
    teaching: float = Field(0.0, ge=0, lt=1)

    embedding_optimizer: Optimizer
    wide_optimizer: Optimizer
    dense_optimizer: Optimizer
    schedule: Literal["decay", "plateau", "constant"] = "decay"
    keep: Literal["best", "last"] = "best"
    epochs: NonNegativeInt = Field(
        description="passes over the training rows (default: a search on validation rows)"
    )
    batch_size: PositiveInt = Field(
        description="rows per step, over all devices (default: by their number)"
    )
    seed: int = Field(0, ge=0, lt=2**31, description="seeds the weights, the shuffle and dropout")

    strategy: Literal["auto", "mirrored", "multi_worker"] = Field(
        "auto", description="auto, mirrored or multi_worker"
    )
    xla: bool | None = None
    mixed_precision: bool = False
    checkpoint_rows: PositiveInt = 4_000_000

    data: dict[str, Any] | None = None

    @staticmethod
    def resolve(
        given: dict[str, Any],
        source: str,
        rows: int = 4,
        clicks: int = 1,
        factory: models.Factory | None = None,
        changes: dict[str, Any] | None = None,
    ) -> "Config":
        """The given settings, over the model's defaults for this many training rows and clicks."""
        name = given.get("model", DEFAULT_MODEL)
        model = factory or (models.load(name) if name in list(MODELS) else None)
        usual = defaults.for_data(rows, clicks, getattr(model, "defaults", {}))
        if changes:  # They apply to the optimizers that the user has named, too.
            usual = merge(merge(usual, given), changes)
        return _with_own_keys(getattr(model, "Settings", Config)).parse(merge(usual, given), source)

    @staticmethod
    def check(given: dict[str, Any], source: str) -> None:
        """Finds mistakes early. Only a model's own keys take the time to load TensorFlow."""
        if given.keys() <= Config.model_fields.keys():
            Config.parse(merge(defaults.for_data(4, 1, {}), given), source)
        else:
            Config.resolve(given, source)

    def to_dict(self) -> dict[str, Any]:
        unused = self.other_models_keys - self.model_fields_set
        return {key: value for key, value in super().to_dict().items() if key not in unused}

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if self.model not in (*MODELS, CUSTOM):
            raise ValueError(unknown("model", self.model, MODELS))
        if len(self.dropout) not in (1, len(self.hidden)):
            raise ValueError(
                f"dropout takes one rate, or one for each of {len(self.hidden)} layers"
            )
        if self.teaching and self.ensemble == 1:
            raise ValueError("teaching needs an ensemble of 2 or more")
        if self.dense_optimizer.table_l2:
            raise ValueError("table_l2 is for the tables; dense_optimizer takes l2")
        DataSettings.parse(self.data or {}, "data")
        return self

    @property
    def layers(self) -> list[tuple[int, float]]:
        """The width and dropout rate of each hidden layer."""
        rates = self.dropout * len(self.hidden) if len(self.dropout) == 1 else self.dropout
        return list(zip(self.hidden, rates, strict=True))


@functools.cache
def _with_own_keys(own: type[Config]) -> type[Config]:
    """A model's settings. It takes the other models' keys too, so one config can serve several."""
    others = {
        key: (field.annotation, field)
        for name in MODELS
        for key, field in getattr(models.load(name), "Settings", Config).model_fields.items()
        if key not in own.model_fields
    }
    config: type[Config] = pydantic.create_model("Config", __base__=own, **others)  # type: ignore[call-overload]
    config.other_models_keys = frozenset(others)
    return config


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
    values = {}
    for text in texts:
        path, equals, written = text.partition("=")
        if not equals:
            raise UserError(f"--set takes KEY=VALUE, got {text!r}")
        is_list = "," in written and written[:1] not in "[{"
        values[path] = parse_yaml(f"[{written}]" if is_list else written, f"--set {path}")
    return nested(values)


def nested(values: dict[str, Any]) -> dict[str, Any]:
    """Settings from values whose keys may have dots in them."""
    settings: dict[str, Any] = {}
    for path, value in values.items():
        *parents, key = path.split(".")
        place = settings
        for parent in parents:
            if not isinstance(place.setdefault(parent, {}), dict):
                place[parent] = {"name": place[parent]}
            place = place[parent]
        place[key] = value
    return settings
