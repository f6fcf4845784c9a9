"""The job that scores staged chunks, keeps each group's best rows, and joins the lines."""

import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.utils.shared import Shared

from pipeline.columns.arrays import whole
from pipeline.encode import drift
from pipeline.encode.graph_inputs import Columns
from pipeline.read.chunk import Chunk, per_chunk
from pipeline.runners.engine import Engine
from pipeline.runners.scratch import Scratch
from pipeline.runners.shuffle import Shuffle
from pipeline.runners.tasks import Piece, Tasks
from pipeline.scoring import scores_csv
from pipeline.scoring.top_k import SCORE, best_rows
from pipeline.seeded import token_hashes
from schemas.files import storage
from schemas.format.run import verified
from schemas.terminal import quiet

if TYPE_CHECKING:
    from pipeline.encode.exported import Exported

SCORES = "scores.csv"  # In the scratch folder.
READ_TOGETHER = 16


@quiet.quietly()
def open_export(export: str) -> "Exported":
    from pipeline.encode.exported import Exported  # Only the workers need TensorFlow.

    return Exported(export, verified(export))


@dataclasses.dataclass(frozen=True)
class Scoring:
    model: Callable[[], "Exported"]
    scratch: Scratch
    outputs: list[str]
    key: str | None
    top_k: int | None
    group_by: str | None

    def run(self, engine: Engine, chunks: list[Chunk]) -> list[drift.Tallies]:
        """Writes SCORES, and returns each chunk's tallies."""
        if not chunks:
            self._join(0)
            return []
        rows, starts = (
            sum(c.rows for c in chunks),
            np.cumsum([0, *(c.rows + c.bad for c in chunks)]),
        )
        best = engine.shuffle(self.scratch, "merge", len(chunks), rows) if self.top_k else None
        scoring = Tasks(self.scratch, "score", functools.partial(self._score, Shared(), best))
        # A row's number in the output counts the bad rows before it too.
        placed = [dataclasses.replace(c, first=int(starts[at])) for at, c in enumerate(chunks)]
        pieces = per_chunk(placed, last_use=True)

        def job(pipeline: beam.Pipeline) -> None:
            lines = scoring.add_to(pipeline, pieces)
            lines = best.regroup(lines, self._merge) if best else lines
            everything = Piece("all", (best.parts if best else len(chunks),))
            Tasks(self.scratch, "join", self._join).add_to(pipeline, [everything], lines)

        engine.run("score", job, self.scratch, rows)
        return scoring.results(pieces)

    @property
    def _scores(self) -> list[str]:
        """The outputs' names in a table of candidates, where a label's own could clash."""
        return [f"{SCORE}{at or ''}" for at in range(len(self.outputs))]

    def _score(
        self, loaded: Shared, best: Shuffle | None, number: int, chunk: Chunk
    ) -> drift.Tallies:
        model, table = loaded.acquire(self.model), chunk.load(self.scratch)
        inputs = model.inputs(table, chunk.rows)
        self._save(best, number, chunk, table, model.outputs(model.logits(inputs)))
        return drift.tally(inputs, model.trained_on.layout, model.trained_on.ranges)

    def _save(
        self,
        best: Shuffle | None,
        number: int,
        chunk: Chunk,
        table: Columns,
        outputs: dict[str, Any],
    ) -> None:
        bad = chunk.bad_rows(self.scratch)
        skipped = np.array([row.position for row in bad], np.int64)
        places = np.delete(np.arange(chunk.rows + chunk.bad), skipped)
        keys = whole(table["key"]) if chunk.has_key else pa.nulls(chunk.rows, pa.string())
        if best and self.top_k:
            groups = whole(table["group"]).cast(pa.string())
            columns = {"group": groups, "row": chunk.first + places + 1, "key": keys}
            scored = columns | dict(zip(self._scores, outputs.values(), strict=True))
            kept = best_rows(pa.table(scored), self.top_k)
            best.save(number, kept.drop("rank"), token_hashes(whole(kept["group"])))
            return
        order = np.argsort(np.concatenate([places, skipped]))
        blanks = pa.nulls(len(bad), pa.float32())
        scores = [pa.concat_arrays([pa.array(one), blanks]) for one in outputs.values()]
        keys = pa.concat_arrays([keys, pa.array([row.key for row in bad], pa.string())])
        lines = scores_csv.lines([one.take(order) for one in [keys] * bool(self.key) + scores])
        self.scratch.write(f"lines/{number}", lines)

    def _merge(self, part: int, candidates: pa.Table) -> None:
        best = best_rows(candidates, self.top_k or 0)
        # In the order of the hash, groups come the same however many partitions there are.
        best = best.take(np.argsort(token_hashes(whole(best["group"])), kind="stable"))
        names = ["group", "rank", "key" if self.key else "row", *self._scores]
        self.scratch.write(f"lines/{part}", scores_csv.lines(best.select(names).columns))

    def _join(self, parts: int) -> None:
        key, path = self.key, self.scratch.path(SCORES)
        names = [self.group_by, "rank", key or "row"] if self.group_by else [key] if key else []
        files = [self.scratch.path(f"lines/{part}") for part in range(parts)]
        with storage.writing(path) as draft, open(draft, "wb") as file:
            file.write(scores_csv.header([*names, *self.outputs]))
            for start in range(0, parts, READ_TOGETHER):
                file.writelines(
                    storage.each(path, storage.read, files[start : start + READ_TOGETHER])
                )
        self.scratch.track(path)
