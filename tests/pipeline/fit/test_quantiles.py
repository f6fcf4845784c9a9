from typing import Any

import apache_beam as beam
import numpy as np

from pipeline.fit import quantiles
from pipeline.runners.engine import Engine


def test_many_sketches_are_merged_in_groups_with_one_result_in_any_order(tmp_path, monkeypatch):
    monkeypatch.setattr(quantiles, "SKETCHES_PER_TASK", 8)
    sizes, joined = [], quantiles._joined
    monkeypatch.setattr(
        quantiles, "_joined", lambda some: (sizes.append(len(list(some))), joined(some))[1]
    )
    values = np.random.default_rng(0).lognormal(size=(64, 5000)).round(3).astype(np.float32)
    batches = [(one, np.zeros(5000, np.int32), np.ones(5000, np.int64)) for one in values]

    def boundaries(batches):
        def job(pipeline):
            found = (
                pipeline
                | beam.Create(batches).with_output_types(Any)
                | quantiles.Quantiles({0: 10}, len(batches))
            )
            _ = found | beam.Map(lambda matrix: np.save(tmp_path / "found", matrix))

        Engine().execute("fit", job, "")
        return np.load(tmp_path / "found.npy")[0]

    found = boundaries(batches)
    assert max(sizes) <= 20
    assert np.array_equal(found, boundaries(batches[::-1]))
    shares = [(values <= boundary).mean() for boundary in found]
    assert np.abs(shares - np.arange(1, 10) / 10).max() < 0.002
