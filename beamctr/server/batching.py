"""Scores the requests that wait as one batch, on a thread of its own.

No request waits for others to come. Those that arrive during one batch make up the next.
"""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from beamctr.server.monitoring import Monitor
from beamctr.server.protocol import Rows
from pipeline.predictor import Predictor
from pipeline.ranking import Floats

BATCH_ROWS = 2048  # A batch takes no further request once it has so many.


class _Job(NamedTuple):
    """`work` is a model for the `rows` or, without any, a function to call."""

    work: Any
    rows: Rows | None
    answer: asyncio.Future[Any]


class Batcher:
    def __init__(self, monitor: Monitor) -> None:
        self._jobs, self._monitor = queue.SimpleQueue[_Job](), monitor
        threading.Thread(target=self._run, daemon=True).start()

    def score(self, model: Predictor, rows: Rows) -> asyncio.Future[dict[str, Floats]]:
        return self._submit(model, rows)

    def call[T](self, function: Callable[[], T]) -> asyncio.Future[T]:
        """Calls it between two batches."""
        return self._submit(function, None)

    def _submit(self, work: Any, rows: Rows | None) -> asyncio.Future[Any]:
        answer = asyncio.get_running_loop().create_future()
        self._jobs.put(_Job(work, rows, answer))
        return answer

    def _run(self) -> None:
        while True:
            self._answer(self._waiting())

    def _waiting(self) -> list[_Job]:
        jobs, rows = [self._jobs.get()], 0
        with contextlib.suppress(queue.Empty):
            while (rows := rows + (jobs[-1].rows.size if jobs[-1].rows else 0)) < BATCH_ROWS:
                jobs.append(self._jobs.get_nowait())
        return jobs

    def _answer(self, jobs: list[_Job]) -> None:
        alike: dict[object, list[_Job]] = {}
        for job in jobs:
            kind = (job.work, frozenset(job.rows.cells)) if job.rows else job.answer
            alike.setdefault(kind, []).append(job)
        for some in alike.values():
            answers = [job.answer for job in some]
            answers[0].get_loop().call_soon_threadsafe(_deliver, answers, self._results(some))

    def _results(self, jobs: list[_Job]) -> list[Any]:
        """Each job's result or error. A batch that fails is halved, until the culprit is alone."""
        try:
            if not (parts := [job.rows for job in jobs if job.rows]):
                return [jobs[0].work()]
            cells = parts[0].cells
            if parts[1:]:
                cells = {
                    name: [cell for part in parts for cell in part.cells[name]] for name in cells
                }
            outputs, results, start = jobs[0].work.outputs(cells), [], 0
            for part in parts:
                results.append({n: one[start : start + part.size] for n, one in outputs.items()})
                start += part.size
            self._monitor.batch_rows.observe(start)
            return results
        except Exception as error:
            if len(jobs) == 1:
                return [error]
        return self._results(jobs[: len(jobs) // 2]) + self._results(jobs[len(jobs) // 2 :])


def _deliver(answers: list[asyncio.Future[Any]], results: list[Any]) -> None:
    for answer, result in zip(answers, results, strict=True):
        if not answer.done():
            (answer.set_exception if isinstance(result, Exception) else answer.set_result)(result)
