"""The tf.Transform preprocessing function: the one definition of how cells become model inputs.

`schemas.graph.transform` describes its inputs. One vocabulary analyzer serves all token columns,
and a few more serve all numbers, because start-up time and a job's size grow with each analyzer.
"""

import dataclasses

import tensorflow as tf
import tensorflow_transform as tft

from pipeline.fit import number_graph
from pipeline.fit.vocabulary import PLACEHOLDER, RankTokens, escape
from schemas.format.layout import Field, Layout
from schemas.format.manifest import VOCABULARY
from schemas.format.vocabulary import prefix
from schemas.graph.cells import Tensors

PRIME = 2**31 - 1
CROSS_FACTOR = 1_103_515_245
HOUR, THURSDAY = 3_600, 3  # 1 January 1970 was a Thursday; Monday is 0.


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    layout: Layout
    batches: int  # Of statistics, all of which must reach the analyzers.
    chunks: int  # Unlike the batches, they are as many on every runner.

    def __call__(self, inputs: Tensors) -> Tensors:
        scaled, buckets = number_graph.encode(inputs, self.layout, self.chunks)
        ids = tf.cast(tf.concat([buckets, self._times(inputs["seconds"])], axis=1), tf.int64)
        hashes = tf.cast(inputs["token_hashes"], tf.int64)
        if crosses := [self._cross(field, hashes, ids) for field in self.layout.of_kind("cross")]:
            ids = tf.concat([ids, tf.stack(crosses, axis=1)], axis=1)
        weights = self._item_weights(inputs["item_weights"], inputs["token_ids"])
        return self._tokens(inputs) | {"other_ids": ids, "numbers": scaled, "item_weights": weights}

    def _tokens(self, inputs: Tensors) -> Tensors:
        layout, tokens = self.layout, inputs["tokens"]
        # A batch of counted numbers has blank tokens, in column 0. A spare entry at the end of each
        # list below keeps that index valid when the schema has no token column.
        spaces = tf.gather(tf.constant([*layout.token_spaces, 0]), inputs["token_columns"])

        def of_space(values: list[int] | list[str], dtype: tf.DType) -> tf.Tensor:
            return tf.gather(tf.constant([*values, "" if dtype == tf.string else 1], dtype), spaces)

        names = of_space([prefix(space.name) for space in layout.spaces], tf.string)
        keys = escape(tf.strings.join([names, tokens], "\t"))
        (path,) = tft.experimental.ptransform_analyzer(
            [keys, spaces, inputs["token_counts"]],
            RankTokens(layout, self.batches),
            output_dtypes=[tf.string],
            output_shapes=[[]],
            output_asset_default_values=[PLACEHOLDER],
            name=VOCABULARY,
        )
        line = tft.apply_vocabulary(keys, path)
        hashes = tf.strings.to_hash_bucket_fast(tokens, PRIME)
        missing = of_space([space.start for space in layout.spaces], tf.int64)
        oov = missing + 1 + hashes % of_space([space.buckets for space in layout.spaces], tf.int64)
        present = tf.where(line >= 0, layout.reserved + line, oov)
        ids = tf.where(tf.equal(tokens, ""), missing, present)
        return {"token_ids": ids, "token_keys": keys, "token_hashes": hashes}

    def _times(self, seconds: tf.Tensor) -> tf.Tensor:
        fields = self.layout.of_kind("time")
        seconds = tf.gather(seconds, tf.constant([f.source for f in fields], tf.int32), axis=1)
        present = tf.math.is_finite(seconds)
        seconds = tf.where(present, seconds, tf.zeros_like(seconds))
        hours = tf.cast(seconds // HOUR, tf.int64)  # A remainder of floats is many times slower.
        hour, weekday = hours % 24, (hours // 24 + THURSDAY) % 7
        is_hour = tf.constant([field.form == "hour" for field in fields], tf.bool)
        part = tf.cast(tf.where(is_hour, hour, weekday), tf.int32)
        return tf.constant([f.start for f in fields], tf.int32) + tf.where(present, 1 + part, 0)

    def _cross(self, cross: Field, hashes: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
        """Tokens enter by their hash, so rare ones stay apart and --extend changes no cross."""
        mixed = tf.constant(0, tf.int64)
        tokens, others = [f.slot for f in self.layout.crossed_tokens], self.layout.token_slots
        for slot in cross.crossed:
            key = hashes[:, tokens.index(slot)] if slot in tokens else ids[:, slot - others]
            mixed = (mixed + key) * CROSS_FACTOR % PRIME
        return cross.start + 1 + mixed % cross.buckets

    def _item_weights(self, weights: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
        """Padding weighs 0. An empty list is one missing token, which weighs 1."""
        slots = [
            (field, item) for field in self.layout.of_kind("list") for item in range(field.width)
        ]
        listed = ids[:, self.layout.token_slots - len(slots) :]
        empty = tf.equal(listed, tf.constant([field.start for field, _ in slots], tf.int32))
        return tf.where(empty, tf.constant([float(item == 0) for _, item in slots]), weights)
