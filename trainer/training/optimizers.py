"""Adagrad, Adam and FTRL, for a whole variable or for only some rows of a table.

Keras's optimizers do whole-table work on sparse gradients, so these call TensorFlow's fused
kernels. Every replica applies the same update to its own copy.
"""

from typing import ClassVar, NamedTuple

import tensorflow as tf

from trainer.config import Optimizer

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-7


class Progress(NamedTuple):
    """Where training stands: the number of this update, from 1, and the schedule's factor."""

    update: tf.Tensor
    factor: tf.Tensor


def read_rows(table: tf.Variable, ids: tf.Tensor) -> tf.Tensor:
    """Rows of this replica's copy. tf.gather on a mirrored variable would copy all of it first."""
    return tf.raw_ops.ResourceGather(resource=table.handle, indices=ids, dtype=table.dtype)


class Updater:
    """Updates one variable, and holds the optimizer's state for it."""

    SLOTS: ClassVar[int]

    def __init__(self, variable: tf.Variable, settings: Optimizer) -> None:
        self.variable, self.settings = variable, settings
        self.slots = [tf.Variable(s, trainable=False) for s in self.fresh_slots(variable)]

    def saved(self, key: str) -> dict[str, tf.Variable]:
        """The variable and its state, by their keys in a checkpoint."""
        slots = {f"{key}/{self.settings.name}_{at}": slot for at, slot in enumerate(self.slots)}
        return {key: self.variable} | slots

    def fresh_slots(self, weights: tf.Tensor) -> list[tf.Tensor]:
        """The state for weights that have had no update yet."""
        raise NotImplementedError

    def apply(self, gradient: tf.Tensor, progress: Progress, rows: tf.Tensor | None = None) -> None:
        """Updates the variable, or only its `rows`, which must be distinct."""
        raise NotImplementedError

    def step_sizes(self, rows: tf.Tensor) -> tf.Tensor:
        """How far a unit of gradient moves each weight of these rows, at the full rate."""
        raise NotImplementedError

    def step_scale(self, progress: Progress) -> tf.Tensor:
        """What multiplies all step sizes at this step."""
        return progress.factor

    def _penalised(self, gradient: tf.Tensor, rows: tf.Tensor | None) -> tf.Tensor:
        """Adds the gradient of l2 / 2 * |w|^2, for the weights being updated."""
        if not self.settings.l2:
            return gradient
        weights = self.variable if rows is None else read_rows(self.variable, rows)
        return gradient + self.settings.l2 * weights


class Adagrad(Updater):
    """n += g^2;  w -= rate * g / sqrt(n)"""

    SLOTS = 1

    def fresh_slots(self, weights: tf.Tensor) -> list[tf.Tensor]:
        return [tf.fill(weights.shape, self.settings.initial_accumulator)]

    def step_sizes(self, rows: tf.Tensor) -> tf.Tensor:
        return self.settings.rate * tf.math.rsqrt(read_rows(self.slots[0], rows))

    def apply(self, gradient: tf.Tensor, progress: Progress, rows: tf.Tensor | None = None) -> None:
        arguments = {
            "var": self.variable.handle,
            "accum": self.slots[0].handle,
            "lr": self.settings.rate * progress.factor,
            "epsilon": EPSILON,
            "grad": self._penalised(gradient, rows),
        }
        if rows is None:
            tf.raw_ops.ResourceApplyAdagradV2(**arguments)
        else:
            tf.raw_ops.ResourceSparseApplyAdagradV2(**arguments, indices=rows)


class Adam(Updater):
    """Adam. On a table it is lazy: the moments of a row move only when a batch touches it."""

    SLOTS = 2

    def fresh_slots(self, weights: tf.Tensor) -> list[tf.Tensor]:
        return [tf.zeros(weights.shape), tf.zeros(weights.shape)]

    def step_sizes(self, rows: tf.Tensor) -> tf.Tensor:
        return self.settings.rate / (tf.sqrt(read_rows(self.slots[1], rows)) + EPSILON)

    def step_scale(self, progress: Progress) -> tf.Tensor:
        return progress.factor * tf.sqrt(1 - BETA_2**progress.update)

    def apply(self, gradient: tf.Tensor, progress: Progress, rows: tf.Tensor | None = None) -> None:
        gradient, rate = self._penalised(gradient, rows), self.settings.rate * progress.factor
        power_1, power_2 = BETA_1**progress.update, BETA_2**progress.update
        if rows is None:
            tf.raw_ops.ResourceApplyAdam(
                var=self.variable.handle,
                m=self.slots[0].handle,
                v=self.slots[1].handle,
                beta1_power=power_1,
                beta2_power=power_2,
                lr=rate,
                beta1=BETA_1,
                beta2=BETA_2,
                epsilon=EPSILON,
                grad=gradient,
            )
            return
        mean = BETA_1 * read_rows(self.slots[0], rows) + (1 - BETA_1) * gradient
        square = BETA_2 * read_rows(self.slots[1], rows) + (1 - BETA_2) * gradient * gradient
        change = rate * tf.sqrt(1 - power_2) / (1 - power_1) * mean / (tf.sqrt(square) + EPSILON)
        for slot, values in zip(self.slots, (mean, square), strict=True):
            tf.raw_ops.ResourceScatterUpdate(resource=slot.handle, indices=rows, updates=values)
        tf.raw_ops.ResourceScatterSub(resource=self.variable.handle, indices=rows, updates=change)


class Ftrl(Updater):
    """FTRL-Proximal (McMahan et al., 2013).

    Its weights are a closed form in the rate, so a lower rate would shrink all that they have
    learned. It therefore ignores the schedule.
    """

    SLOTS = 2

    def fresh_slots(self, weights: tf.Tensor) -> list[tf.Tensor]:
        settings = self.settings
        curvature = settings.initial_accumulator**0.5 / settings.rate + settings.l2
        linear = -curvature * weights - settings.l1 * tf.sign(weights)
        return [tf.fill(weights.shape, settings.initial_accumulator), linear]

    def apply(self, gradient: tf.Tensor, progress: Progress, rows: tf.Tensor | None = None) -> None:
        arguments = {
            "var": self.variable.handle,
            "accum": self.slots[0].handle,
            "linear": self.slots[1].handle,
            "grad": gradient,
            "lr": self.settings.rate,
            "l1": self.settings.l1,
            "l2": self.settings.l2 / 2,  # TensorFlow's kernel doubles it.
            "lr_power": -0.5,
        }
        if rows is None:
            tf.raw_ops.ResourceApplyFtrl(**arguments)
        else:
            tf.raw_ops.ResourceSparseApplyFtrl(**arguments, indices=rows)


UPDATERS: dict[str, type[Updater]] = {"adagrad": Adagrad, "adam": Adam, "ftrl": Ftrl}
