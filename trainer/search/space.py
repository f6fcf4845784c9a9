"""The settings that `beamctr tune` varies, and their ranges."""

import math
from typing import Any, Self

import optuna
import pydantic

from schemas.errors import UserError
from schemas.validation import NULLS, Settings
from schemas.yaml_files import read_yaml
from trainer import models
from trainer.config import Config, nested
from trainer.layers.network import TABLES
from trainer.training.setup import TABLE_OPTIMIZERS

Space = dict[str, "Range | list[Any]"]  # By keys like `embedding_optimizer.rate`.


class Range(Settings):
    """Numbers from `low` to `high`, evenly or on a `log` scale, and perhaps only `whole` ones."""

    low: float
    high: float
    log: bool = False
    whole: bool = False

    @property
    def samples(self) -> list[float]:
        """Its ends and, unless it is of whole numbers, a fraction between them."""
        return [self.low, self.high] + [self.low + (self.high - self.low) / math.pi] * (
            not self.whole
        )

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if self.low > self.high or (self.log and self.low <= 0):
            raise ValueError("low must be at most high, and above 0 on a log scale")
        return self


_ALWAYS: Space = {
    "epochs": Range(low=1, high=16, log=True, whole=True),
    "dense_optimizer.rate": Range(low=5e-4, high=5e-3, log=True),
}
_LAYERS: Space = {
    "hidden": [[128, 64], [256, 128], [400, 400, 400]],
    "dropout": Range(low=0, high=0.4),
    "batch_norm": [True, False],
}


def of_model(config: Config, file: str | None, given: dict[str, Any]) -> Space:
    """The model's space with a file's changes, less the settings that the user has `given`."""
    model, space = models.load(config.model), dict(_ALWAYS)
    uses = getattr(model, "uses", TABLES)
    if "embeddings" in uses:
        space |= {"dimension": [8, 16, 32]} | _LAYERS
    for table, key in zip(TABLES, TABLE_OPTIMIZERS, strict=True):
        if table in uses:
            space |= _of_optimizer(key, getattr(config, key).name)
    changes = getattr(model, "space", {}) | (read_yaml(file, "search space") if file else {})
    for key, value in changes.items():
        if isinstance(value, dict):
            space[key] = Range.parse(value, f"{file}: {key}")
        elif isinstance(value, list) and value:
            space[key] = value
        elif value is None or value in NULLS:
            space.pop(key, None)
        else:
            raise UserError(f"{file}: {key} takes a list of choices, `low` and `high`, or null")
    if not (space := {key: one for key, one in space.items() if not _is_given(key, given)}):
        raise UserError("every setting of the search space is given, so there is nothing to tune")
    return space


def extremes(space: Space) -> list[dict[str, Any]]:
    """Each choice and each end of a range on its own, so that a mistake shows before any trial."""
    ends = {key: one.samples if isinstance(one, Range) else one for key, one in space.items()}
    return [nested({key: value}) for key, values in ends.items() for value in values]


def distributions(space: Space) -> dict[str, optuna.distributions.BaseDistribution]:
    """Optuna's choices must be plain values, so it picks their positions."""
    kinds = optuna.distributions

    def distribution(one: Range | list[Any]) -> Any:
        if not isinstance(one, Range):
            return kinds.CategoricalDistribution(range(len(one)))
        if one.whole:
            return kinds.IntDistribution(round(one.low), round(one.high), one.log)
        return kinds.FloatDistribution(one.low, one.high, one.log)

    return {key: distribution(one) for key, one in space.items()}


def values(space: Space, drawn: dict[str, Any]) -> dict[str, Any]:
    """The settings that Optuna's draws stand for, with numbers kept to three digits."""

    def value(one: Range | list[Any], draw: Any) -> Any:
        if not isinstance(one, Range):
            return one[draw]
        return draw if one.whole else float(f"{draw:.3g}")

    return {key: value(one, drawn[key]) for key, one in space.items()}


def _of_optimizer(key: str, name: str) -> Space:
    low, high = (3e-4, 1e-2) if name == "adam" else (0.01, 0.1)
    penalty = {"l2": (1, 1e5)} if name == "ftrl" else {"table_l2": (0.01, 100)}
    ranges = {"rate": (low, high)} | penalty
    return {f"{key}.{own}": Range(low=a, high=b, log=True) for own, (a, b) in ranges.items()}


def _is_given(key: str, given: Any) -> bool:
    for part in key.split("."):
        if not isinstance(given, dict) or part not in given:
            return False
        given = given[part]
    return True
