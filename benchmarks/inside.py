"""Rates that are measured inside one process: python -m benchmarks.inside DATA [RUN ARCHIVE]

With a prepared folder alone, it times tf.data and the training step on all visible GPUs, or on
the CPU. With a run and its archive, it times the Python API.
"""

import itertools
import sys
import tarfile
import time
from collections.abc import Callable
from typing import Any

import trainer  # noqa: F401 - It sets TensorFlow up, so it comes first.

# isort: split
import numpy as np
import pandas as pd
import tensorflow as tf

from pipeline.predictor import Predictor
from trainer.config import Config
from trainer.data import Data
from trainer.models import MODELS
from trainer.training.setup import build
from trainer.training.step import RunningLoss
from trainer.training.team import Team

STEPS = 40
ROWS, CLICKS = 36_000_000, 9_000_000  # Of the log whose defaults the steps are timed at.


def seconds_each(call: Callable[[], Any], budget: float = 2.0) -> float:
    """The median time of a call, once it is warm."""
    times: list[float] = []
    while sum(times[3:]) < budget:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return float(np.median(times[3:]))


def stepper(
    data: Data, team: Team, table_rows: int | None = None, **settings: Any
) -> Callable[[], float]:
    """What measures rows per second. `table_rows` scatters the ids over a table of that size."""
    config, size = Config.resolve(settings, "settings", ROWS, CLICKS), data.manifest.table_rows
    manifest = data.manifest.model_copy(update={"table_rows": table_rows or size})
    learner = build(Data(data.folder, manifest), config, team)
    rows = data.training(config.batch_size // team.strategy.num_replicas_in_sync, 10**6, 0)
    if table_rows:
        rows = rows.map(lambda batch: batch | {"ids": batch["ids"] * 7919 % table_rows}).prefetch(8)
    batches, updates = (
        iter(team.strategy.distribute_datasets_from_function(lambda _: rows)),
        itertools.count(1, STEPS),
    )

    def some_steps() -> float:
        running = RunningLoss(tf.constant(0.0), tf.constant(0, tf.int64))
        return float(learner.steps(batches, next(updates), [0.1] * STEPS, running).loss)

    return lambda: STEPS * config.batch_size / seconds_each(some_steps)


def training(folder: str) -> None:
    team, data = Team.create("auto"), Data.open(folder)
    batches = data.training(4096, 10**6, 0).take(2000)
    started = time.perf_counter()
    batches.reduce(0, lambda count, _: count + 1).numpy()
    print(f"| tf.data alone | {2000 * 4096 / (time.perf_counter() - started):,.0f} rows/s |")
    for model in (name for name in MODELS if name != "din"):  # It needs a history.
        print(f"| Steps of `{model}` | {stepper(data, team, model=model)():,.0f} rows/s |")
    mixed = stepper(data, team, mixed_precision=True)()
    print(f"| Steps of `deepfm`, mixed precision | {mixed:,.0f} rows/s |")
    small, large = (stepper(data, team, rows) for rows in (100_000, 10_000_000))
    ratio = np.median([small() / large() for _ in range(5)])  # In turns, since machines drift.
    print(f"| Step time, a 10M-row table against a 100k-row one | {ratio:.2f}x |")


def serving(run: str, archive: str) -> None:
    predictor = Predictor(run)
    schema = predictor.layout.schema
    tokens = dict.fromkeys((field.name for field in predictor.layout.token_fields), str)
    with tarfile.open(archive) as tar:
        text = tar.extractfile("test.txt")
        rows = pd.read_csv(text, sep="\t", names=schema.columns[1:], dtype=tokens, nrows=200_000)
    context = rows.iloc[0, :26].to_dict()
    candidates = rows.iloc[:100, 26:].to_dict("list")
    ranking = seconds_each(lambda: predictor.rank(context, candidates))
    print(f"| `rank`, 100 candidates, median | {1e3 * ranking:.1f} ms |")
    predicting = seconds_each(lambda: predictor.predict(rows), 1)
    print(f"| `predict`, a DataFrame | {len(rows) / predicting:,.0f} rows/s |")


if __name__ == "__main__":
    serving(*sys.argv[2:]) if sys.argv[2:] else training(sys.argv[1])
