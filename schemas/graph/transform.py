"""Calls a prepared folder's tf.Transform graph, with TensorFlow alone.

The fitted graph has two independent lanes. `lookup` turns tokens into ids, and `encode` turns rows,
with their tokens looked up, into model inputs. So the pipeline looks each distinct token of a chunk
up once and gathers. `transform_fn` runs both lanes on raw columns, for the export and for TFX.
"""

import contextlib
import tempfile
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from schemas.devices import share_gpu_memory
from schemas.errors import StorageError, UserError
from schemas.files import local_copies
from schemas.format.formats import Formats
from schemas.format.layout import PAST_IDS, Layout
from schemas.format.manifest import TRANSFORM
from schemas.graph.cells import Tensors
from schemas.graph.request import Request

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


def graph_specs(layout: Layout) -> dict[str, tf.TensorSpec]:
    """The inputs of the fitted graph."""
    return STATISTICS | TOKENS | {n: s for n, s in row_specs(layout).items() if n != PAST_IDS}


def row_specs(layout: Layout) -> dict[str, tf.TensorSpec]:
    """The inputs of `encode`. The ids of histories and sequences only pass through it."""
    past = {PAST_IDS: tf.TensorSpec([None, layout.past_slots], tf.int32)} if layout.pasts else {}
    return past | {
        name: tf.TensorSpec([None, one.width], one.dtype) for name, one in layout.row_inputs.items()
    }


def as_tensors(arrays: dict[str, Any]) -> Tensors:
    return {name: tf.convert_to_tensor(array) for name, array in arrays.items()}


def load_saved_model(path: str) -> Any:
    """Loads a SavedModel from any storage, and names it if that fails."""
    share_gpu_memory()
    try:
        return local_copies.for_tensorflow(path, tf.saved_model.load)
    except (OSError, tf.errors.OpError) as error:
        raise UserError(f"{path} is missing or damaged: {str(error)[:200]}") from None


class Transform(tf.Module):
    """A prepared folder's functions, around the graph that tf.Transform has `saved`."""

    def __init__(self, saved: Any, layout: Layout, formats: Formats) -> None:
        super().__init__()
        self.saved, request = saved, Request(layout, formats)
        specs = graph_specs(layout)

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

        def encode_own(rows: Tensors) -> Tensors:
            """All but the ids of histories and sequences."""
            found = graph(rows)
            ids = tf.concat([rows["token_ids"], tf.cast(found["other_ids"], tf.int32)], axis=1)
            return {"ids": ids, "numbers": found["numbers"], "item_weights": found["item_weights"]}

        def encode(rows: Tensors) -> Tensors:
            found = self.encode_own({name: rows[name] for name in layout.row_inputs})
            past = (
                {"ids": tf.concat([found["ids"], rows[PAST_IDS]], axis=1)} if layout.pasts else {}
            )
            return found | past

        def transform_fn(raw: Tensors) -> Tensors:
            """tf.Transform calls the function of this name, and has no integers but int64."""
            found = self.encode(request.rows(raw, self.lookup))
            found["ids"] = tf.cast(found["ids"], tf.int64)
            return {name: tensor for name, tensor in found.items() if name in layout.tensors}

        self.transform_fn = tf.function(
            transform_fn, input_signature=[request.raw_specs], autograph=False
        )
        self.lookup = tf.function(lookup, input_signature=[TOKENS], autograph=False)
        self.lookup_joined = tf.function(
            lookup_joined, input_signature=[JOINED_TOKENS], autograph=False
        )
        self.keys = tf.function(keys, input_signature=[TOKENS], autograph=False)
        own_specs = {name: row_specs(layout)[name] for name in layout.row_inputs}
        self.encode_own = tf.function(encode_own, input_signature=[own_specs], autograph=False)
        self.encode = tf.function(encode, input_signature=[row_specs(layout)], autograph=False)


def open_transform(folder: str, layout: Layout, formats: Formats) -> Transform:
    """A prepared folder's graph. Format version 1 holds only the fitted lanes."""
    saved = load_saved_model(f"{folder}/{TRANSFORM}")
    return saved if hasattr(saved, "lookup") else Transform(saved, layout, formats)


@contextlib.contextmanager
def saved_locally(module: tf.Module, signatures: Any = None) -> Iterator[str]:
    """Yields a temporary folder that holds the module as a SavedModel."""
    with tempfile.TemporaryDirectory(prefix="beamctr-") as local:
        try:
            tf.saved_model.save(module, local, signatures or {})
        except tf.errors.ResourceExhaustedError as error:
            raise StorageError(f"cannot write {local}: {error.message}") from None
        yield local
