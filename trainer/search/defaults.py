"""The search that a run makes when it is not told how long to train."""

import functools
import json
import math
from typing import Any

from schemas.files import storage
from schemas.format.run import Trial
from schemas.terminal.progress import log
from trainer import models
from trainer.config import Config
from trainer.data import Data
from trainer.search import ladder
from trainer.training.loop import DivergedError, Loop, State
from trainer.training.run_folder import RunFolder
from trainer.training.session import Session


class Search:
    """Each trial is a run with checkpoints of its own, and a file lists those that are done.

    The `given` settings are the user's, which beat those of any trial.
    """

    def __init__(
        self,
        session: Session,
        folder: RunFolder,
        rows: Data,
        given: dict[str, Any],
    ) -> None:
        self._session, self._folder, self._rows = session, folder, rows
        self._configure = functools.partial(session.configure, given)
        self._file = folder.output and f"{folder.output.path}/trials.json"
        stored = self._file and storage.is_file(self._file) and _read(self._file)
        self._done = [Trial.parse(one, "the search") for one in session.team.announce(stored or [])]
        self.trials: list[Trial] = []
        self._configs: list[Config] = []
        self._latest: tuple[int, Loop, State] | None = None

    def run(self) -> tuple[Loop, State]:
        """Leaves the chosen run in the folder, and returns it with its best weights loaded."""
        first = self._configure(ladder.SHORT_RUN)

        def longer(strength: float, epochs: int) -> ladder.Result:
            return self._result(
                self._configure(ladder.longer_run(first, self._rows, strength, epochs))
            )

        shorter = self._configure(ladder.SHORT_RUN | {"epochs": self._result(first).best_epoch})
        short = min(first, shorter, key=lambda config: self._result(config).loss)
        model = self._session.factory or models.load(first.model)
        strength = getattr(model, "first_penalty", ladder.FIRST_PENALTY)
        ladder.climb(longer, self._result(short).loss, strength)
        best = ladder.choose([_loss(trial) for trial in self.trials], self._configs.index(short))
        self.trials[best] = self.trials[best].model_copy(update={"chosen": True})
        if self._rows.held_out:
            self._latest = None
            return self._session.fit(self._configs[best], self._folder)
        loop, state = self._fitted(best)
        if best:
            self._folder.adopt(loop.folder)
        return loop, state

    def _result(self, config: Config) -> ladder.Result:
        if config not in self._configs:  # The user's settings can make two trials the same.
            number = len(self._configs)
            self._configs.append(config)
            if number == len(self._done):
                found = self._session.team.announce(self._measure(number))
                self._done.append(Trial(settings=_varied(config), **found))
                if self._file:
                    storage.write(self._file, json.dumps([one.to_dict() for one in self._done]))
                    log.info("trial %s: %s", number + 1, self._done[-1])
            self.trials.append(self._done[number])
        trial = self.trials[self._configs.index(config)]
        return ladder.Result(_loss(trial), trial.epoch or config.epochs)

    def _measure(self, number: int) -> dict[str, Any]:
        try:
            loop, state = self._fitted(number)
        except DivergedError:
            if not number:
                raise
            return {}
        lowest = min(state.validations, key=lambda one: one["logloss"])["step"] // loop.epoch_steps
        return state.exported_validation() | {"seconds": state.seconds, "epoch": lowest}

    def _fitted(self, number: int) -> tuple[Loop, State]:
        """A trial's run, trained as far as it was not yet. Only one is in memory at a time."""
        if not self._latest or self._latest[0] != number:
            self._latest = None
            in_place = not number and not self._rows.held_out
            with self._session.folder_of_trial(
                self._folder, None if in_place else number
            ) as folder:
                self._latest = number, *self._session.fit(self._configs[number], folder, self._rows)
        return self._latest[1:]


def _read(path: str) -> Any:
    try:
        return json.loads(storage.read(path))
    except ValueError:  # Its trials are then measured again, from their checkpoints.
        return []


def _varied(config: Config) -> dict[str, Any]:
    penalty = max(config.embedding_optimizer.table_l2, config.wide_optimizer.table_l2)
    return {
        "epochs": config.epochs,
        "table_l2": penalty,
        "batch_norm": config.batch_norm,
        "dropout": max(config.dropout, default=0),
    }


def _loss(trial: Trial) -> float:
    return math.inf if trial.logloss is None else ladder.loss_of(trial.logloss, trial.auc or 0)
