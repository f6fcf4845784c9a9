"""The Beam transforms that deal tasks out to workers, and order them."""

from collections.abc import Sequence
from typing import Any

import apache_beam as beam


@beam.ptransform_fn
def Spread(  # noqa: N802 - Beam names its transforms like classes.
    pipeline: beam.Pipeline, work: Sequence[Any]
) -> beam.PCollection[Any]:
    """Pieces of work, dealt out to the workers. Without a reshuffle, one task would get all."""
    return pipeline | beam.Create(work, reshuffle=False) | beam.Reshuffle()


def after(results: beam.PCollection[Any]) -> beam.pvalue.AsSingleton:
    """A side input that holds a step back until all of `results` exist."""
    return beam.pvalue.AsSingleton(
        results | f"After {results.producer.full_label}" >> beam.combiners.Count.Globally()
    )
