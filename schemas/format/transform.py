"""Calls a prepared folder's tf.Transform graph, with TensorFlow alone.

The graph has two independent lanes. `lookup` turns tokens into ids, and `encode` turns rows, with
their tokens looked up, into model inputs. So the pipeline looks each distinct token of a chunk up
once and gathers, and the export looks up every cell of a request.
"""

from typing import Any

import tensorflow as tf

from schemas.errors import UserError
from schemas.files import local_copies
from schemas.format.layout import Layout
from schemas.format.manifest import TRANSFORM

# Counted tokens and numbers, which the analyzers read. They are empty once the graph is fitted.
STATISTICS = {
    "token_counts": tf.TensorSpec([None], tf.int64),
    "values": tf.TensorSpec([None], tf.float32),
    "value_columns": tf.TensorSpec([None], tf.int32),
    "value_counts": tf.TensorSpec([None], tf.int64),
}


TOKENS = {
    "tokens": tf.TensorSpec([None], tf.string),
    "token_columns": tf.TensorSpec([None], tf.int32),
}

# The same tokens end to end, as Arrow holds them, so that none has to become a Python object.
JOINED_TOKENS = {
    "text": tf.TensorSpec([], tf.string),
    "offsets": tf.TensorSpec([None], tf.int32),
    "token_columns": TOKENS["token_columns"],
}

Tensors = dict[str, tf.Tensor]


def row_specs(layout: Layout) -> dict[str, tf.TensorSpec]:
    """The inputs of `encode`."""
    return {
        name: tf.TensorSpec([None, one.width], one.dtype) for name, one in layout.row_inputs.items()
    }


def as_tensors(arrays: dict[str, Any]) -> Tensors:
    return {name: tf.convert_to_tensor(array) for name, array in arrays.items()}


def load_saved_model(path: str) -> Any:
    """Loads a SavedModel from any storage, and names it if that fails."""
    try:
        return local_copies.for_tensorflow(path, tf.saved_model.load)
    except (OSError, tf.errors.OpError) as error:
        raise UserError(f"{path} is missing or damaged: {str(error)[:200]}") from None


class Transform(tf.Module):
    """The fitted graph of a prepared folder."""

    def __init__(self, folder: str, layout: Layout) -> None:
        super().__init__()
        self.saved = saved = load_saved_model(f"{folder}/{TRANSFORM}")
        specs = STATISTICS | TOKENS | row_specs(layout)

        def graph(given: Tensors) -> Tensors:
            empty = {name: tf.zeros([0, *s.shape[1:]], s.dtype) for name, s in specs.items()}
            return saved.transform_fn(empty | given)

        def lookup(tokens: Tensors) -> Tensors:
            found = graph(tokens)  # tf.Transform's only integers are int64.
            return {name: tf.cast(found[name], tf.int32) for name in ("token_ids", "token_hashes")}

        def lookup_joined(joined: Tensors) -> Tensors:
            starts, ends = joined["offsets"][:-1], joined["offsets"][1:]
            tokens = tf.strings.substr(joined["text"], starts, ends - starts)
            return self.lookup({"tokens": tokens, "token_columns": joined["token_columns"]})

        def keys(tokens: Tensors) -> tf.Tensor:
            """Tokens as the vocabulary file spells them."""
            return graph(tokens)["token_keys"]

        def encode(rows: Tensors) -> Tensors:
            found = graph(rows)
            ids = tf.concat([rows["token_ids"], tf.cast(found["other_ids"], tf.int32)], axis=1)
            return {"ids": ids, "numbers": found["numbers"], "item_weights": found["item_weights"]}

        self.lookup = tf.function(lookup, input_signature=[TOKENS], autograph=False)
        self.lookup_joined = tf.function(
            lookup_joined, input_signature=[JOINED_TOKENS], autograph=False
        )
        self.keys = tf.function(keys, input_signature=[TOKENS], autograph=False)
        self.encode = tf.function(encode, input_signature=[row_specs(layout)], autograph=False)
