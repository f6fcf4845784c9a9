"""The tf.Transform preprocessing function: the one definition of how cells become model inputs.

`schemas.transform` describes its inputs. A single vocabulary analyzer serves all token columns,
and a few more serve all numbers, because start-up time and a job's size grow with each analyzer.
"""

import dataclasses

import tensorflow as tf
import tensorflow_transform as tft

from pipeline import number_graph
from pipeline.vocabulary import PLACEHOLDER, RankTokens
from schemas.layout import Field, Layout
from schemas.transform import VOCABULARY

PRIME = 2**31 - 1
CROSS_FACTOR = 1_103_515_245
ESCAPES = ((r"\\", r"\\\\"), ("\n", r"\\n"), ("\r", r"\\r"))  # A text vocabulary is lines.
DAY, HOUR, THURSDAY = 86_400, 3_600, 3  # 1 January 1970 was a Thursday; Monday is 0.

Tensors = dict[str, tf.Tensor]


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    layout: Layout

    def __call__(self, inputs: Tensors) -> Tensors:
        outputs = self._tokens(inputs)
        cells = inputs["cells"]
        scaled, buckets = number_graph.encode(inputs, self.layout)
        ids = [tf.gather(outputs["token_ids"], cells), buckets, self._times(inputs["seconds"])]
        hashes = outputs.pop("token_hashes")
        if crosses := self.layout.of_kind("cross"):
            plain = tf.concat(ids, axis=1)
            ids = [plain, tf.stack([self._cross(f, hashes, cells, plain) for f in crosses], axis=1)]
        return outputs | {
            "token_ids": tf.cast(outputs["token_ids"], tf.int64),  # tf.Transform's only integers.
            "ids": tf.cast(tf.concat(ids, axis=1), tf.int64),
            "numbers": scaled,
            "item_weights": self._item_weights(inputs),
        }

    def _tokens(self, inputs: Tensors) -> Tensors:
        layout, tokens = self.layout, inputs["tokens"]
        spaces = tf.gather(tf.constant(layout.token_spaces, tf.int32), inputs["token_columns"])

        def of_space(values: list[int] | list[str], dtype: tf.DType) -> tf.Tensor:
            return tf.gather(tf.constant(values, dtype), spaces)

        names = of_space([space.name for space in layout.spaces], tf.string)
        keys = _escape(tf.strings.join([names, tokens], "\t"))
        (path,) = tft.experimental.ptransform_analyzer(
            [keys, spaces, inputs["token_counts"]],
            RankTokens(layout),
            output_dtypes=[tf.string],
            output_shapes=[[]],
            output_asset_default_values=[PLACEHOLDER],
            name=VOCABULARY,
        )
        line = tf.cast(tft.apply_vocabulary(keys, path), tf.int32)
        hashes = tf.cast(tf.strings.to_hash_bucket_fast(tokens, PRIME), tf.int32)
        missing = of_space([space.start for space in layout.spaces], tf.int32)
        oov = missing + 1 + hashes % of_space([space.buckets for space in layout.spaces], tf.int32)
        present = tf.where(line >= 0, layout.reserved + line, oov)
        ids = tf.where(tf.equal(tokens, ""), missing, present)
        return {"token_ids": ids, "token_keys": keys, "token_hashes": hashes}

    def _times(self, seconds: tf.Tensor) -> tf.Tensor:
        fields = self.layout.of_kind("time")
        seconds = tf.gather(seconds, tf.constant([f.source for f in fields], tf.int32), axis=1)
        present = tf.math.is_finite(seconds)
        seconds = tf.where(present, seconds, tf.zeros_like(seconds))
        hour, weekday = seconds // HOUR % 24, (seconds // DAY + THURSDAY) % 7
        is_hour = tf.constant([field.form == "hour" for field in fields], tf.bool)
        part = tf.cast(tf.where(is_hour, hour, weekday), tf.int32)
        return tf.constant([f.start for f in fields], tf.int32) + tf.where(present, 1 + part, 0)

    def _cross(self, cross: Field, hashes: tf.Tensor, cells: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
        """Tokens enter by their hash, so rare ones stay apart and --extend changes no cross."""
        mixed = tf.constant(0, tf.int64)
        for slot in cross.crossed:
            is_token = slot < self.layout.token_slots
            key = tf.gather(hashes, cells[:, slot]) if is_token else ids[:, slot]
            mixed = (mixed + tf.cast(key, tf.int64)) * CROSS_FACTOR % PRIME
        return cross.start + 1 + tf.cast(mixed % cross.buckets, tf.int32)

    def _item_weights(self, inputs: Tensors) -> tf.Tensor:
        """Padding weighs 0. An empty list is one missing token, which weighs 1."""
        lists, weights = self.layout.of_kind("list"), inputs["item_weights"]
        if not lists:
            return tf.identity(weights)
        empty = tf.gather(tf.equal(inputs["tokens"], ""), inputs["cells"][:, lists[0].slot :])
        first = [float(item == 0) for field in lists for item in range(field.width)]
        return tf.where(empty, first, weights)


def _escape(keys: tf.Tensor) -> tf.Tensor:
    def escaped() -> tf.Tensor:
        result = keys
        for pattern, replacement in ESCAPES:
            result = tf.strings.regex_replace(result, pattern, replacement)
        return result

    plain = tf.strings.regex_full_match(tf.strings.reduce_join(keys), r"[^\\\n\r]*")
    return tf.cond(plain, lambda: keys, escaped)
