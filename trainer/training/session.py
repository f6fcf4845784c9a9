"""Fits configs for one call of `train`, on every worker alike. The chief decides about folders."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from schemas.errors import UserError
from schemas.format.run import Run
from schemas.terminal.progress import log
from trainer import models
from trainer.config import Config
from trainer.data import Data
from trainer.report import model_size
from trainer.training import checkpoints, setup
from trainer.training.loop import Loop, State
from trainer.training.run_folder import RunFolder, chiefs_folder, writing_to
from trainer.training.team import Team


@dataclasses.dataclass
class Session:
    """`earlier` is the run that a warm start continues."""

    data: Data
    team: Team
    factory: models.Factory | None = None
    earlier: str | None = None
    overwrite: bool = False
    progress: bool = False
    _described: bool = False

    def configure(self, given: dict[str, Any], changes: dict[str, Any] | None = None) -> Config:
        """The `given` settings, over the defaults with any `changes`, for this team."""
        config = setup.configure(given, self.data, factory=self.factory, changes=changes)
        return setup.for_team(config, self.data, self.team)

    @contextlib.contextmanager
    def folder(self, path: str, job: str) -> Iterator[RunFolder]:
        """The run's folder, locked. Its path is empty if it only remained to be published."""
        with contextlib.ExitStack() as stack:
            opened: list[RunFolder] = []

            def open_it() -> list[str]:
                opened.append(stack.enter_context(chiefs_folder(path, job, self.overwrite)))
                return [opened[0].path, job]

            where, chiefs_job = self._decided(open_it)
            if chiefs_job != job:
                raise UserError("this worker's config or data differs from the chief's")
            yield opened[0] if opened else RunFolder(where)

    @contextlib.contextmanager
    def folder_of_trial(self, run: RunFolder, number: int | None) -> Iterator[RunFolder]:
        """A folder among the run's unfinished work; or, without a number, the run's own."""
        if number is None:
            yield run
            return
        path = self._decided(lambda: run.output and f"{run.output.path}/trials/{number}")
        with (
            writing_to(path, run.output)
            if run.output
            else contextlib.nullcontext(RunFolder(path)) as folder
        ):
            yield folder

    def fit(
        self, config: Config, folder: RunFolder, trial_data: Data | None = None
    ) -> tuple[Loop, State]:
        """Trains from the last checkpoint, the earlier run or the start, to the best weights."""
        data = trial_data or self.data
        network = setup.network(data, config, self.team, self.factory)
        state = State(model=network.digest() if self.factory else None)
        resume = self._decided(lambda: folder.last_whole(state.model, self.overwrite))
        if self.team.chief and not self._described:
            log.info(model_size.describe(network, config))
        self._described = True
        loop = Loop(setup.learner(network, config, self.team), data, config, self.team, folder)
        if resume is not None:
            state = State(**checkpoints.restore(folder.checkpoint(resume), loop.learner))
            if not (trial_data and loop.ended(state)):  # A search also just reloads its winner.
                log.info("Resuming from step %s", f"{resume:,}")
        elif self.earlier:
            path = f"{self.earlier}/{Run.load(self.earlier).checkpoint}"
            before = checkpoints.restore(path, loop.learner, data.ids_since(self.earlier))
            state.earlier_steps = before["earlier_steps"] + before["step"]
        loop.run(state, self.progress)
        return loop, state

    def _decided(self, decide: Callable[[], Any]) -> Any:
        """The chief's answer, or its error, on every worker."""
        verdict = {}
        if self.team.chief:
            try:
                verdict = {"answer": decide()}
            except UserError as error:
                if self.team.worker.count == 1:
                    raise
                verdict = {"error": str(error)}
        verdict = self.team.announce(verdict)
        if "error" in verdict:
            raise UserError(verdict["error"])
        return verdict["answer"]
