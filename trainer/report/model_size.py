"""What a model is made of, and the memory that it will take."""

import math
from typing import Any, NamedTuple

from schemas.terminal.tables import table
from trainer.config import Config
from trainer.layers.network import Network
from trainer.training.optimizers import UPDATERS


class Part(NamedTuple):
    name: str
    shape: str
    weights: int
    optimizer: str

    @property
    def megabytes(self) -> float:
        return 4e-6 * self.weights

    @property
    def optimizer_megabytes(self) -> float:
        return self.megabytes * UPDATERS[self.optimizer].SLOTS


def parts(network: Network, config: Config) -> list[Part]:
    tables = [
        Part(f"{t.name} table", f"{t.rows:,} x {t.width}", t.rows * t.width, t.optimizer.name)
        for t in network.tables.values()
    ]
    shapes = [tuple(variable.shape) for variable in network.trainable]
    matrices = ", ".join(f"{shape[0]}x{shape[1]}" for shape in shapes if len(shape) == 2)
    dense = Part("dense part", matrices, sum(map(math.prod, shapes)), config.dense_optimizer.name)
    return [*tables, dense]


def describe(network: Network, config: Config) -> str:
    rows: list[list[Any]] = [["part", "weights", "MB", "optimizer", "MB", "shape"]]
    for part in parts(network, config):
        own, state = f"{part.megabytes:,.1f}", f"{part.optimizer_megabytes:,.1f}"
        rows.append([part.name, part.weights, own, part.optimizer, state, part.shape])
    title = f"{config.model}: {config.epochs} epoch(s) in batches of {config.batch_size:,}"
    return f"{title}\n{table(rows, left=(0, 3, 5))}"
