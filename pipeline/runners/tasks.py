"""Deals a stage's work out as tasks, in order, and collects their results."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import apache_beam as beam

from pipeline.runners.scratch import Scratch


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


class Piece(NamedTuple):
    """One task's share of a stage."""

    name: str
    arguments: tuple[Any, ...]
    rows: int = 0  # What it adds to the job's progress bar.
    consumes: str | None = None  # A scratch file that nothing needs once this piece is done.


@dataclasses.dataclass
class Tasks:
    """Calls `work` on pieces, each once however often the job is started, and keeps the results."""

    scratch: Scratch
    stage: str
    work: Callable[..., Any]

    def add_to(
        self,
        pipeline: beam.Pipeline,
        pieces: Sequence[Piece],
        following: beam.PCollection[Any] | None = None,
    ) -> beam.PCollection[None]:
        """Adds the tasks to a job. They wait until all of `following` exist."""
        waits = [] if following is None else [after(following)]
        dealt = pipeline | f"Deal {self.stage}" >> Spread(pieces)
        return dealt | self.stage >> beam.Map(self._run, *waits)

    def results(self, pieces: Sequence[Piece]) -> list[Any]:
        return [self.scratch.result(self.stage, piece.name) for piece in pieces]

    def _run(self, piece: Piece, _waited_for: int = 0) -> None:
        def work() -> None:
            self.scratch.once(
                self.stage, piece.name, lambda: self.work(*piece.arguments), piece.consumes
            )
            if piece.rows:
                self.scratch.tick(self.stage, piece.name, piece.rows)

        self.scratch.attempt(piece.name, work)


def per_partition(parts: int) -> list[Piece]:
    return [Piece(str(part), (part,)) for part in range(parts)]
