"""An L2 penalty on every row of a table, at a cost per step that does not grow with the table.

After each step, every weight follows the gradient of `table_l2 / 2 * w^2` at its optimizer's step
size: `w *= exp(-table_l2 * scale * step_size)`. A row's step sizes change only when a batch
touches it, so the steps in between are applied together, just before the row is next read.
"""

import tensorflow as tf

from trainer.training.optimizers import Progress, Updater, read_rows

SETTLED_TOGETHER = 1 << 18  # Rows.
LARGEST_EXPONENT = 30.0  # Smaller weights would be denormal numbers, which are slow.


class TablePenalty:
    """Keeps a clock, the sum of the steps' scales, and its reading for each row."""

    def __init__(self, updater: Updater) -> None:
        self._updater, self._rows = updater, updater.variable.shape[0]
        self._now = tf.Variable(0.0, trainable=False, dtype=tf.float64)
        self._paid = tf.Variable(tf.zeros([self._rows, 1], tf.float64), trainable=False)
        strategy, rows = tf.distribute.get_strategy(), tf.TensorSpec([None], tf.int64)
        self._catch_up_everywhere = tf.function(
            lambda rows: strategy.run(self.catch_up, args=(rows,)),
            input_signature=[rows],
            autograph=False,
        )

    def catch_up(self, rows: tf.Tensor) -> None:
        """Applies what these distinct rows owe, on this replica."""
        updater, now = self._updater, tf.identity(self._now)
        paid = read_rows(self._paid, rows)
        owed = updater.settings.table_l2 * tf.cast(now - paid, tf.float32)
        kept = tf.exp(-tf.minimum(owed * updater.step_sizes(rows), LARGEST_EXPONENT))
        tf.raw_ops.ResourceScatterMul(resource=updater.variable.handle, indices=rows, updates=kept)
        tf.raw_ops.ResourceScatterUpdate(resource=self._paid.handle, indices=rows, updates=now)

    def tick(self, progress: Progress) -> None:
        scale = tf.cast(self._updater.step_scale(progress), tf.float64)
        tf.raw_ops.AssignAddVariableOp(resource=self._now.handle, value=scale)

    def settle(self) -> None:
        """Brings every row up to date and restarts the clock, so no checkpoint holds a clock."""
        for start in range(0, self._rows, SETTLED_TOGETHER):
            self._catch_up_everywhere(
                tf.range(start, min(self._rows, start + SETTLED_TOGETHER), dtype=tf.int64)
            )
        for variable in self._now, self._paid:
            variable.assign(tf.zeros(variable.shape, tf.float64))
