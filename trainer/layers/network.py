"""A whole model: the tables, and a dense part that turns their gathered rows into logits."""

import pkgutil
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from schemas.errors import UserError
from schemas.format.layout import Layout
from trainer.config import CUSTOM, Config
from trainer.layers.features import FeatureLayer, Side, choose_sides, columns
from trainer.models import MODELS
from trainer.training.optimizers import read_rows

Batch = dict[str, tf.Tensor]
ModelFactory = Callable[[Config], keras.Layer]

TABLES = ("embeddings", "wide")


class DensePart(keras.Layer):
    """Everything after the tables. Its shapes are static, so XLA can compile it."""

    def __init__(self, features: FeatureLayer, model: keras.Layer, base_logit: float) -> None:
        super().__init__(dtype="float32")
        self.features, self.model = features, model
        self.bias = self.add_weight(shape=(), initializer=keras.initializers.Constant(base_logit))

    def call(self, batch: Batch, training: bool = False) -> tf.Tensor:
        logits = self.model(self.features(batch), training=training)
        return tf.reshape(tf.cast(logits, tf.float32), [-1]) + self.bias


class Network:
    """Holds the weights. `allocate` makes the tables, once their size has been shown."""

    def __init__(
        self,
        layout: Layout,
        table_rows: int,
        config: Config,
        base_logit: float = 0.0,
        factory: ModelFactory | None = None,
    ) -> None:
        if not factory and config.model == CUSTOM:
            raise UserError("a custom model trains through trainer.train.train(model=...)")
        self.layout, self.table_rows, self._config = layout, table_rows, config
        self.inputs = {  # The tensors of a record that a prediction needs.
            name: tf.TensorSpec([None, width], tf.int64 if name == "ids" else dtype, name)
            for name, (dtype, width) in layout.tensors.items()
            if name in ("ids", "numbers", "item_weights")
        }
        keras.utils.set_random_seed(config.seed)
        policy = keras.config.dtype_policy()
        keras.config.set_dtype_policy("mixed_bfloat16" if config.mixed_precision else "float32")
        try:
            model = (factory or pkgutil.resolve_name(MODELS[config.model]))(config)
            self.sides: dict[str, Side] = choose_sides(
                layout, config, getattr(model, "uses", TABLES)
            )
            self.widths = {"embeddings": config.dimension, "wide": 1}
            self.dense = DensePart(FeatureLayer(layout, self.sides, config), model, base_logit)
            self.tables: dict[str, tf.Variable] = {}
            two_rows = {n: tf.zeros([2, s.shape[1]], s.dtype) for n, s in self.inputs.items()}
            if (logits := len(self.dense(self.gather(two_rows, {})))) != 2:
                raise UserError(f"a model must return [batch] logits, but 2 rows gave {logits}")
        finally:
            keras.config.set_dtype_policy(policy)
        self.trainable = [variable.value for variable in self.dense.trainable_variables]
        self.state = [variable.value for variable in self.dense.non_trainable_variables]

    @property
    def table_widths(self) -> dict[str, int]:
        """The tables that this model reads."""
        return {name: width for name, width in self.widths.items() if self.sides[name].fields}

    def allocate(self) -> None:
        config = self._config
        for name, width in self.table_widths.items():
            shape, deviation = [self.table_rows, width], config.initial_deviation * (name != "wide")
            values = tf.random.stateless_normal(shape, [config.seed, 0], stddev=deviation)
            self.tables[name] = tf.Variable(values, name=name)

    @property
    def weights(self) -> dict[str, tf.Variable]:
        """Every variable, by a name that is the same in every process."""
        trainable = {f"dense/{at}": variable for at, variable in enumerate(self.trainable)}
        return self.tables | trainable | {f"state/{at}": v for at, v in enumerate(self.state)}

    def table_ids(self, batch: Batch) -> Batch:
        """The [batch, slots] ids that each table is read at."""
        return {name: columns(batch["ids"], self.sides[name].slots) for name in self.table_widths}

    def gather(self, batch: Batch, tables: dict[str, Any]) -> Batch:
        """The dense part's input: a batch's numbers, with table rows in place of its ids."""
        ids, rows = self.table_ids(batch), tf.shape(next(iter(batch.values())))[0]
        gathered = {name: batch[name] for name in self.inputs if name != "ids"}
        for name, width in self.widths.items():
            blank = [rows, len(self.sides[name].slots), width]
            gathered[name] = (
                read_rows(tables[name], ids[name]) if name in tables else tf.zeros(blank)
            )
        return gathered

    def logits(self, batch: Batch, weights: dict[str, Any] | None = None) -> tf.Tensor:
        """Predictions with this network's weights, or with copies that belong to an export."""
        weights = weights or self.weights

        def values(kind: str, variables: Sequence[Any]) -> list[tf.Tensor]:
            return [tf.convert_to_tensor(weights[f"{kind}/{at}"]) for at in range(len(variables))]

        gathered = self.gather(batch, {name: weights[name] for name in self.tables})
        trainable, state = values("dense", self.trainable), values("state", self.state)
        return self.dense.stateless_call(trainable, state, gathered, training=False)[0]
