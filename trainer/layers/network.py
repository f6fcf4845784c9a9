"""A whole model: the tables, and a dense part that turns their gathered rows into logits."""

from typing import NamedTuple

import keras
import tensorflow as tf

from schemas.errors import UserError
from schemas.format.document import fingerprint
from schemas.format.layout import PAST_IDS, Layout
from trainer import models
from trainer.backend import seeded
from trainer.config import Config
from trainer.heads import members
from trainer.heads.head import Head
from trainer.layers.embedding_table import EmbeddingTable
from trainer.layers.features import FeatureLayer
from trainer.layers.sides import choose_sides
from trainer.layers.towers import Towers

Batch = dict[str, tf.Tensor]

TABLES = ("embeddings", "wide")


class Copies(NamedTuple):
    """Every weight as a plain variable. A tracked Keras object would fail in Serving's loader."""

    tables: dict[str, tf.Variable]
    trainable: list[tf.Variable]
    state: list[tf.Variable]


class DensePart(keras.Layer):
    """Everything after the tables. Its shapes are static, so XLA can compile it.

    An ensemble's members lie side by side in each table, so one lookup serves them all.
    """

    def __init__(self, head: Head, features: list[FeatureLayer], towers: list[Towers]) -> None:
        super().__init__(dtype="float32")
        # Checkpoints number the dense weights in the order of these layers.
        self.head, self.features, self.towers = head, features, towers

    def call(self, gathered: Batch, training: bool = False) -> members.Outputs:
        count, outputs = len(self.towers), []
        rows = {name: tf.split(gathered[name], count, axis=2) for name in TABLES if count > 1}
        for at, (features, towers) in enumerate(zip(self.features, self.towers, strict=True)):
            own = dict(gathered) | {name: parts[at] for name, parts in rows.items()}
            branches = towers(features(own), training=training)
            outputs.append([self.head(branch) for branch in branches])
        return outputs


class Network:
    """Holds the weights. `allocate` makes the tables, once their size has been shown."""

    def __init__(
        self,
        layout: Layout,
        table_rows: int,
        config: Config,
        head: Head,
        factory: models.Factory | None = None,
    ) -> None:
        self.layout, self.head, self._config = layout, head, config
        self.inputs = {  # The tensors of a record that a prediction needs.
            name: tf.TensorSpec([None, width], tf.int64 if name == "ids" else dtype, name)
            for name, (dtype, width) in layout.tensors.items()
            if name in ("ids", "numbers", "item_weights")
        }
        widths = {"embeddings": config.dimension, "wide": len(head.binary)}
        self._widths = {name: width * config.ensemble for name, width in widths.items()}
        self._factory = factory or models.load(config.model)
        self.dense = self._build(head, "mixed_bfloat16" if config.mixed_precision else "float32")
        # In bfloat16 there are only some 2,000 logits, so predictions use a twin in float32.
        self._predicting = self._build(head, "float32") if config.mixed_precision else self.dense
        self.trainable = [variable.value for variable in self.dense.trainable_variables]
        self.state = [variable.value for variable in self.dense.non_trainable_variables]
        optimizers = {"embeddings": config.embedding_optimizer, "wide": config.wide_optimizer}
        self.tables = {
            name: EmbeddingTable(name, (table_rows, width), slots, optimizers[name])
            for name, width in self._widths.items()
            if (slots := self.sides[name].slots)
        }

    @property
    def alike_tables(self) -> list[list[EmbeddingTable]]:
        """The tables, with those that are read at the same slots together."""
        alike: dict[tuple[int, ...], list[EmbeddingTable]] = {}
        for table in self.tables.values():
            alike.setdefault(tuple(table.slots), []).append(table)
        return list(alike.values())

    def allocate(self) -> None:
        for name, table in self.tables.items():
            table.allocate(self._config.initial_deviation * (name != "wide"), self._config.seed)

    def gather(self, batch: Batch, copies: dict[str, tf.Variable] | None = None) -> Batch:
        """The dense part's input: a batch's numbers, with table rows in place of its ids."""
        return self._with_blank_rows(batch) | {
            name: table.look_up(batch["ids"], (copies or {}).get(name))
            for name, table in self.tables.items()
        }

    def logits(self, batch: Batch, copies: Copies | None = None) -> tf.Tensor:
        """[batch, labels], with this network's weights, or with the copies that an export holds."""
        dense = (copies.trainable, copies.state) if copies else (self.trainable, self.state)
        values = ([tf.convert_to_tensor(variable) for variable in some] for some in dense)
        gathered = self.gather(batch, copies.tables if copies else None)
        return members.prediction(
            self.head, self._predicting.stateless_call(*values, gathered, training=False)[0]
        )

    def digest(self) -> str:
        """What tells this model from one that computes something else, whatever their weights."""

        def forward(batch: Batch) -> members.Outputs:
            values = ([tf.identity(v) for v in some] for some in (self.trainable, self.state))
            return self.dense.stateless_call(*values, self._with_blank_rows(batch), training=True)[
                0
            ]

        graph = tf.function(forward, autograph=False).get_concrete_function(self.inputs).graph
        constants = (op.get_attr("value") for op in graph.get_operations() if op.type == "Const")
        return fingerprint(
            [
                (op.type, [str(output.shape) for output in op.outputs])
                for op in graph.get_operations()
            ],
            [constant.SerializeToString(deterministic=True).hex() for constant in constants],
        )

    def export_copies(self) -> Copies:
        with tf.device("CPU"):
            trainable, state = (
                [tf.Variable(variable.numpy(), trainable=False) for variable in some]
                for some in (self.trainable, self.state)
            )
            return Copies({n: t.export_copy() for n, t in self.tables.items()}, trainable, state)

    def _build(self, head: Head, precision: str) -> DensePart:
        config, policy = self._config, keras.config.dtype_policy()
        keras.config.set_dtype_policy(precision)
        try:
            with seeded(config.seed):
                made = [
                    Towers(self._factory, config, len(head.binary)) for _ in range(config.ensemble)
                ]
                self.sides = choose_sides(
                    self.layout, config, getattr(made[0].models[0], "uses", TABLES)
                )
                attends = getattr(made[0].models[0], "attends", False)
                features = [FeatureLayer(self.layout, self.sides, config, attends) for _ in made]
                dense = DensePart(head, features, made)
                two_rows = {n: tf.zeros([2, s.shape[1]], s.dtype) for n, s in self.inputs.items()}
                if fields := self.layout.fields:  # Ages are read from their ids.
                    two_rows["ids"] += [field.start for field in fields for _ in range(field.width)]
                logits = len(dense(self._with_blank_rows(two_rows))[0][0])
        finally:
            keras.config.set_dtype_policy(policy)
        if logits != 2:
            raise UserError(f"a model must return [batch] logits, but 2 rows gave {logits}")
        return dense

    def _with_blank_rows(self, batch: Batch) -> Batch:
        rows = tf.shape(next(iter(batch.values())))[0]
        past = (
            {PAST_IDS: batch["ids"][:, self.layout.first_past_slot :]} if self.layout.pasts else {}
        )
        return (
            past
            | {name: batch[name] for name in self.inputs if name != "ids"}
            | {
                name: tf.zeros([rows, len(self.sides[name].slots), width])
                for name, width in self._widths.items()
            }
        )
