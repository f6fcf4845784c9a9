"""The exported SavedModel: the transform graph and the trained weights, behind raw columns."""

import tempfile
from typing import Any

import tensorflow as tf

from schemas.errors import StorageError
from schemas.files import storage
from schemas.format.manifest import checksums
from schemas.format.request import Request
from schemas.format.run import EXPORT_EXTRAS
from schemas.format.transform import Transform, row_specs
from trainer.data import Data
from trainer.layers.network import Batch, Network


def export(network: Network, data: Data, path: str) -> None:
    """Writes a SavedModel that needs nothing but TensorFlow."""
    layout = network.layout
    module = tf.Module()
    module.transform = transform = Transform(data.folder, layout)
    copies = network.export_copies()
    module.weights = tf.nest.flatten(copies)

    def encoded_logits(batch: Batch) -> tf.Tensor:
        return network.logits(batch, copies)

    def row_logits(rows: Batch) -> tf.Tensor:
        encoded = transform.encode(rows)
        return module.encoded_logits(
            {n: tf.cast(encoded[n], s.dtype) for n, s in network.inputs.items()}
        )

    def score(cells: Batch) -> Batch:
        return {"probability": network.head.probabilities(module.row_logits(request.rows(cells)))}

    def score_columns(*cells: tf.Tensor) -> Batch:
        return score(dict(zip(request.specs, cells, strict=True)))

    def score_examples(examples: tf.Tensor) -> Batch:
        return score(request.parse(examples))

    def function(body: Any, *signature: Any) -> Any:
        return tf.function(body, input_signature=signature, autograph=False)

    request = Request(layout, data.manifest.formats, transform)
    module.encoded_logits = function(encoded_logits, network.inputs)
    module.row_logits = function(row_logits, row_specs(layout))
    signatures = {
        "serving_default": function(score_columns, *request.specs.values()),
        "examples": function(score_examples, tf.TensorSpec([None], tf.string, "examples")),
    }
    with tempfile.TemporaryDirectory(prefix="beamctr-") as local:
        try:
            tf.saved_model.save(module, local, signatures)
        except tf.errors.ResourceExhaustedError as error:
            raise StorageError(f"cannot write the export: {error.message}") from None
        data.require_unchanged()
        own = {"checksums": checksums(local, storage.names(local))}
        data.manifest.model_copy(update=own).save(f"{local}/{EXPORT_EXTRAS}")
        storage.copy_folder(local, path)
