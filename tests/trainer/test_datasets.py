"""What a model of the user's own gets from a prepared folder."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft

import beamctr
from tests import logs


def joined(dataset):
    batches = list(dataset.as_numpy_iterator())
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


@pytest.mark.parametrize("form", ["packed", "example"])
def test_a_dataset_holds_each_row_once_and_shuffles_those_that_train(shop, tmp_path, form):
    beamctr.prepare(
        shop.log, tmp_path, schema=shop.schema, min_count=3, oov_buckets=2, records=form
    )
    found, expected = joined(beamctr.dataset(tmp_path, "test")), logs.records(shop.data, "test")
    assert found.keys() == expected.keys()
    assert all(np.array_equal(found[name], expected[name]) for name in expected)

    training = beamctr.dataset(tmp_path, batch_size=1000)
    assert [len(batch["label"]) for batch in training] == [1000, 1000, 1000, 200]
    first, second = (joined(training)["ids"].tolist() for _ in range(2))
    assert first != second
    assert (
        sorted(first) == sorted(second) == sorted(logs.records(shop.data, "train")["ids"].tolist())
    )


def test_a_split_without_rows_is_refused(shop):
    with pytest.raises(beamctr.UserError, match="did you mean 'valid'"):
        beamctr.dataset(shop.data, "validation")


def test_tf_transform_turns_the_exports_columns_into_the_records_tensors(shop, tmp_path):
    raw = logs.shop_request(shop.frame[3600:])
    raw["seen"] = tf.where(
        tf.math.is_nan(raw["seen"]), tf.int64.min, tf.cast(raw["seen"], tf.int64)
    )
    output, expected = tft.TFTransformOutput(str(shop.data)), logs.records(shop.data, "test")

    own = tf.Module()  # A user's model, with the graph attached.
    own.layer = output.transform_features_layer()
    specs = {name: tf.TensorSpec.from_tensor(cells) for name, cells in raw.items()}
    own.serve = tf.function(lambda cells: own.layer(cells), input_signature=[specs])
    tf.saved_model.save(own, str(tmp_path))

    for found in output.transform_raw_features(raw), tf.saved_model.load(str(tmp_path)).serve(raw):
        assert set(found) == {"ids", "numbers", "item_weights"}
        for name, tensor in found.items():
            assert tensor.dtype == output.transformed_feature_spec()[name].dtype
            assert tensor.numpy() == pytest.approx(expected[name], abs=1e-6)
