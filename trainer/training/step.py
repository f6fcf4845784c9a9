"""Training steps, on every replica: gather, the dense part, and row-sparse updates."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from trainer.backend import seed_graph
from trainer.config import Config
from trainer.heads import members
from trainer.layers.embedding_table import Touch
from trainer.layers.network import Batch, Network
from trainer.training.optimizers import UPDATERS, Progress

DIVERGED_LOSS = 1e4
MOST_STEPS = 200  # In one call, during which Python holds nothing up.
SEEDS_PER_STEP = 64  # Room for a layer that draws from its generator several times in a step.


class RunningLoss(NamedTuple):
    """The summed loss of the steps so far, and the first step that diverged, or 0."""

    loss: tf.Tensor
    diverged: tf.Tensor


class Learner:
    """A network with its optimizers. Create it in the strategy's scope."""

    def __init__(self, network: Network, config: Config) -> None:
        self.network, self._strategy = network, tf.distribute.get_strategy()
        self._seed, optimizer = config.seed, config.dense_optimizer
        self._teaching = config.teaching
        self._updaters = [UPDATERS[optimizer.name](one, optimizer) for one in network.trainable]
        on_gpu = bool(tf.config.list_logical_devices("GPU"))
        xla = on_gpu if config.xla is None else config.xla
        self.dense_step = tf.function(self._dense_step, jit_compile=xla, autograph=False)
        # Within one call, a collective gather keeps its first shape, and replicas' rows vary.
        self._together = MOST_STEPS if self._strategy.num_replicas_in_sync == 1 else 1
        self.traced_steps = tf.function(self._steps, autograph=False)

    @property
    def variables(self) -> dict[str, tf.Variable]:
        """The weights and the optimizers' state, by their keys in a checkpoint."""
        parts = [table.saved for table in self.network.tables.values()]
        parts += [updater.saved(f"dense/{at}") for at, updater in enumerate(self._updaters)]
        parts += [{f"state/{at}": variable} for at, variable in enumerate(self.network.state)]
        return {key: variable for part in parts for key, variable in part.items()}

    def settle(self) -> None:
        """Brings the tables up to date, before they are used outside a step."""
        for table in self.network.tables.values():
            table.settle()

    def steps(
        self, batches: Iterator[Any], first: int, factors: list[float], running: RunningLoss
    ) -> RunningLoss:
        """Takes a step for each of the schedule's `factors`, from the update `first` on."""
        for start in range(0, len(factors), self._together):
            some = factors[start : start + self._together]
            padded = np.zeros(self._together, np.float32)  # One shape needs only one trace.
            padded[: len(some)] = some
            update, count = tf.constant(first + start, tf.int64), tf.constant(len(some))
            running = self.traced_steps(batches, update, count, tf.constant(padded), running)
        return running

    def _steps(
        self,
        batches: Iterator[Any],
        first: tf.Tensor,
        count: tf.Tensor,
        factors: tf.Tensor,
        running: RunningLoss,
    ) -> RunningLoss:
        def step(at: tf.Tensor, running: RunningLoss) -> tuple[tf.Tensor, RunningLoss]:
            update = first + tf.cast(at, tf.int64)
            losses = self._strategy.run(self._replica_step, (next(batches), update, factors[at]))
            loss = self._strategy.experimental_local_results(losses)[0]
            first_failure = tf.equal(running.diverged, 0) & ~(loss < DIVERGED_LOSS)
            diverged = tf.where(first_failure, update, running.diverged)
            return at + 1, RunningLoss(running.loss + loss, diverged)

        if self._together == 1:
            return step(tf.constant(0), running)[1]
        return tf.while_loop(lambda at, _: at < count, step, (0, running), parallel_iterations=1)[1]

    def _replica_step(self, batch: Batch, update: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
        network, replica = self.network, tf.distribute.get_replica_context()
        replicas = replica.num_replicas_in_sync
        draw = update * replicas + tf.cast(replica.replica_id_in_sync_group, tf.int64)
        # Dropout's seeds follow from the step and the replica, so they need no checkpoint.
        state = [_seed(v, draw) if v.dtype.is_integer else tf.identity(v) for v in network.state]
        touches = [Touch(tables, batch["ids"]) for tables in network.alike_tables]
        loss, row_gradients, gradients, state = self.dense_step(
            [tf.identity(variable) for variable in network.trainable],
            state,
            network.gather(batch),
            {name: batch[name] for name in ("label", "weight") if name in batch},
        )
        statistics = [
            (v, new) for v, new in zip(network.state, state, strict=True) if v.dtype.is_floating
        ]
        means = [loss, *(new for _, new in statistics)]
        if replicas > 1:
            gradients, means = replica.all_reduce("SUM", (gradients, [m / replicas for m in means]))
        for (variable, _), mean in zip(statistics, means[1:], strict=True):
            tf.raw_ops.AssignVariableOp(resource=variable.handle, value=mean)

        progress = Progress(tf.cast(update, tf.float32), factor)
        for updater, gradient in zip(self._updaters, gradients, strict=True):
            updater.apply(gradient, progress)
        for touch in touches:
            touch.update(row_gradients, progress)
        return means[0]

    def _dense_step(
        self,
        trainable: list[tf.Tensor],
        state: list[tf.Tensor],
        gathered: Batch,
        targets: Batch,
    ) -> tuple[tf.Tensor, Batch, list[tf.Tensor], list[tf.Tensor]]:
        """The mean loss, the gradients of the summed loss, and the layers' new state."""
        seed_graph(self._seed)  # For a model that draws from tf.random itself.
        rows = {name: gathered[name] for name in self.network.tables}
        with tf.GradientTape() as tape:
            tape.watch((rows, trainable))
            outputs, state, penalties = self.network.dense.stateless_call(
                trainable, state, gathered, training=True, return_losses=True
            )
            losses, minimised = members.losses(self.network.head, outputs, targets, self._teaching)
            total = tf.reduce_sum(minimised + sum(tf.cast(one, tf.float32) for one in penalties))
        gradients = tape.gradient(total, (rows, trainable), unconnected_gradients="zero")
        return (
            tf.reduce_mean(losses),
            *tf.nest.map_structure(tf.convert_to_tensor, gradients),
            state,
        )


def _seed(initial: tf.Variable, draw: tf.Tensor) -> tf.Tensor:
    shift = tf.one_hot(1, 2, dtype=tf.int64) * draw * SEEDS_PER_STEP
    return (
        tf.cast(tf.cast(initial, tf.int64) + shift, initial.dtype)
        if initial.shape == [2]
        else initial
    )
