"""The exported SavedModel: the transform graph and the trained weights, behind raw columns."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from schemas.files import storage
from schemas.format.manifest import checksums
from schemas.format.outcomes import predictions
from schemas.format.run import EXPORT_EXTRAS
from schemas.graph.request import Request
from schemas.graph.transform import open_transform, row_specs, saved_locally
from trainer.data import Data
from trainer.layers.network import Batch, Network


def export(network: Network, data: Data, path: str, trained_before: Sequence[str] = ()) -> None:
    """Writes a SavedModel that needs nothing but TensorFlow."""
    layout = network.layout
    module = tf.Module()
    module.transform = transform = open_transform(data.folder, layout, data.manifest.formats)
    copies = network.export_copies()
    module.weights = tf.nest.flatten(copies)

    def encoded_logits(batch: Batch) -> tf.Tensor:
        return network.logits(batch, copies)

    def logits(encoded: Batch) -> tf.Tensor:
        return module.encoded_logits(
            {n: tf.cast(encoded[n], s.dtype) for n, s in network.inputs.items()}
        )

    def row_logits(rows: Batch) -> tf.Tensor:
        return logits(transform.encode(rows))

    def score(raw: Batch) -> Batch:
        found = logits(transform.transform_fn(raw))
        return predictions(found, layout.schema.labels, data.manifest.scales, tf.sigmoid)

    def score_columns(*cells: tf.Tensor) -> Batch:
        return score(request.raw(cells))

    def score_examples(examples: tf.Tensor) -> Batch:
        return score(request.parse(examples))

    def function(body: Any, *signature: Any) -> Any:
        return tf.function(body, input_signature=signature, autograph=False)

    request = Request(layout, data.manifest.formats)
    module.encoded_logits = function(encoded_logits, network.inputs)
    module.row_logits = function(row_logits, row_specs(layout))
    signatures = {
        "serving_default": function(score_columns, *request.specs.values()),
        "examples": function(score_examples, tf.TensorSpec([None], tf.string, "examples")),
    }
    with saved_locally(module, signatures) as local:
        for part in (part for parts in data.manifest.state.values() for part in parts):
            storage.copy(f"{data.folder}/{part.path}", f"{local}/{EXPORT_EXTRAS}/{part.path}")
        data.require_unchanged()
        own = {
            "checksums": checksums(local, storage.names(local)),
            "trained_before": tuple(trained_before),
        }
        data.manifest.model_copy(update=own).save(f"{local}/{EXPORT_EXTRAS}")
        storage.copy_folder(local, path)
