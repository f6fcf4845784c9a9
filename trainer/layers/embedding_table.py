"""A table with a row of weights for each id, of which a step reads and updates only a few."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from schemas.format.id_map import IdMap
from trainer.config import Optimizer
from trainer.layers.sides import columns
from trainer.training.optimizers import UPDATERS, Progress, read_rows
from trainer.training.table_penalty import TablePenalty


class EmbeddingTable:
    """[rows, width] weights, read at the given `slots` of a batch's ids, with their optimizer."""

    def __init__(
        self, name: str, shape: tuple[int, int], slots: list[int], optimizer: Optimizer
    ) -> None:
        self.name, self.slots, self.optimizer = name, slots, optimizer
        self.rows, self.width = shape

    def allocate(self, deviation: float, seed: int) -> None:
        """Takes the memory, and draws the weights. Call it in the strategy's scope."""
        values = tf.random.stateless_normal([self.rows, self.width], [seed, 0], stddev=deviation)
        self.variable = tf.Variable(values, name=self.name)
        self._updater = UPDATERS[self.optimizer.name](self.variable, self.optimizer)
        self._penalty = TablePenalty(self._updater) if self.optimizer.table_l2 else None

    def catch_up(self, rows: tf.Tensor) -> None:
        """Applies the whole table's penalty to distinct rows that are about to be used."""
        if self._penalty:
            self._penalty.catch_up(rows)

    def settle(self) -> None:
        """Applies it to all rows, before they are used outside a step."""
        if self._penalty:
            self._penalty.settle()

    def look_up(self, ids: tf.Tensor, copy: tf.Variable | None = None) -> tf.Tensor:
        """A batch's ids to [batch, slots, width], from this table or from an export's copy."""
        return read_rows(self.variable if copy is None else copy, columns(ids, self.slots))

    def update(self, rows: tf.Tensor, gradients: tf.Tensor, progress: Progress) -> None:
        """Applies a step's summed gradients to distinct rows."""
        self._updater.apply(gradients, progress, rows)
        if self._penalty:
            self._penalty.tick(progress)

    @property
    def saved(self) -> dict[str, tf.Variable]:
        """The weights and the optimizer's state, by their keys in a checkpoint."""
        return self._updater.saved(self.name)

    def new_rows(self, checkpoint: Mapping[str, Any], id_map: IdMap) -> dict[str, NDArray[Any]]:
        """What an earlier table's checkpoint lacks: copies of the new ids' origins, fresh state."""
        rows = checkpoint[self.name][id_map.origins]
        state = map(np.asarray, self._updater.fresh_slots(tf.constant(rows)))
        return dict(zip(self.saved, [rows, *state], strict=True))

    def export_copy(self) -> tf.Variable:
        return tf.Variable(self.variable.numpy(), trainable=False)


class Touch:
    """The rows that a batch touches in tables with the same slots. Make it before they are read."""

    def __init__(self, tables: list[EmbeddingTable], ids: tf.Tensor) -> None:
        self._tables = tables
        self._rows, self._places = tf.unique(tf.reshape(columns(ids, tables[0].slots), [-1]))
        for table in tables:
            table.catch_up(self._rows)

    def update(self, gradients: Mapping[str, tf.Tensor], progress: Progress) -> None:
        """Applies the gradients of what `look_up` gave, summed over repeats and over replicas."""
        tables, rows, replica = self._tables, self._rows, tf.distribute.get_replica_context()
        flat = (tf.reshape(gradients[table.name], [-1, table.width]) for table in tables)
        sums = [tf.math.unsorted_segment_sum(one, self._places, tf.size(rows)) for one in flat]
        if replica.num_replicas_in_sync > 1:  # Only the touched rows cross between replicas.
            rows, joined = replica.all_gather((rows, tf.concat(sums, axis=1)), axis=0)
            rows, places = tf.unique(rows)
            joined = tf.math.unsorted_segment_sum(joined, places, tf.size(rows))
            sums = tf.split(joined, [table.width for table in tables], axis=1)
            for table in tables:
                table.catch_up(rows)
        for table, summed in zip(tables, sums, strict=True):
            table.update(rows, summed, progress)
