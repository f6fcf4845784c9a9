"""Deals a stage's work out as tasks, in order, and collects their results."""

import dataclasses
import pickle
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import apache_beam as beam

from pipeline.runners.scratch import Scratch
from schemas.files import storage


def deal(
    pipeline: beam.Pipeline, scratch: Scratch, name: str, work: Sequence[Any]
) -> beam.PCollection[Any]:
    """Pieces of work, dealt out to the workers. The job's graph only names the file they are in."""
    path = scratch.path(f"plans/{name}")
    storage.write(path, pickle.dumps(list(work)), durable=False)
    plan = pipeline | f"Plan {name}" >> beam.Create([path], reshuffle=False)
    pieces = plan | f"List {name}" >> beam.FlatMap(lambda one: pickle.loads(storage.read(one)))
    return pieces | f"Deal {name}" >> beam.Reshuffle()  # Otherwise one task would get them all.


def after(results: beam.PCollection[Any]) -> beam.pvalue.AsSingleton:
    """A side input that holds a step back until all of `results` exist."""
    return beam.pvalue.AsSingleton(
        results | f"After {results.producer.full_label}" >> beam.combiners.Count.Globally()
    )


def report(scratch: Scratch, stage: str, task: str, rows: int, bad_rows: int = 0) -> None:
    """Counts a task's rows, for our progress bar and in Beam's metrics."""
    scratch.tick(stage, task, rows + bad_rows)
    for name, count in {"rows": rows, "bad_rows": bad_rows}.items():
        beam.metrics.Metrics.counter("beamctr", name).inc(count)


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
    ) -> beam.PCollection[str]:
        """Adds the tasks to a job, where they wait for all of `following`, and give their names."""
        waits = [] if following is None else [after(following)]
        dealt = deal(pipeline, self.scratch, self.stage, pieces)
        return dealt | self.stage >> beam.FlatMap(self.run, *waits)

    def results(self, pieces: Sequence[Piece]) -> list[Any]:
        return self.scratch.results(self.stage, (piece.name for piece in pieces))

    def run(self, piece: Piece, _waited_for: int = 0) -> list[str]:
        """Does a piece, and returns its name unless the job is stopping."""

        def work() -> list[str]:
            self.scratch.once(
                self.stage, piece.name, lambda: self.work(*piece.arguments), piece.consumes
            )
            if piece.rows:
                report(self.scratch, self.stage, piece.name, piece.rows)
            return [piece.name]

        return self.scratch.attempt(piece.name, work) or []
