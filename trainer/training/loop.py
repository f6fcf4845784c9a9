"""The training loop: its schedule, validation, logs and checkpoints."""

import dataclasses
import math
import time
from typing import Any

import tensorflow as tf

from schemas.errors import UserError
from schemas.terminal.progress import progress_bar
from trainer.config import Config
from trainer.data import Data
from trainer.evaluation.predictions import predict
from trainer.heads.results import Results
from trainer.training import checkpoints
from trainer.training.run_folder import RunFolder
from trainer.training.step import MOST_STEPS, Learner, RunningLoss
from trainer.training.team import Team

WARM_UP = 0.02
PLATEAU_CUT, PLATEAU_PATIENCE = 0.1, 2
LOG_POINTS = 50


class DivergedError(UserError):
    """The loss is no longer finite."""


@dataclasses.dataclass
class State:
    """What a checkpoint holds besides the variables."""

    model: str | None = None  # What a custom model computes, which its name does not say.
    step: int = 0
    earlier_steps: int = 0  # Of the runs that this one continues.
    seconds: float = 0.0
    cuts: int = 0
    stale_epochs: int = 0
    best_step: int | None = None  # Of the weights to export.
    best_logloss: float = math.inf
    losses: list[tuple[int, float]] = dataclasses.field(default_factory=list)
    validations: list[dict[str, Any]] = dataclasses.field(default_factory=list)

    def exported_validation(self) -> dict[str, Any]:
        return next(one for one in self.validations if one["step"] == self.best_step)


def rate_factor(schedule: str, step: int, steps: int, cuts: int) -> float:
    """What the learning rates are multiplied by at a step, counted from 0."""
    if schedule == "decay":
        return min((step + 1) / max(1, WARM_UP * steps), (steps - step) / steps)
    return PLATEAU_CUT**cuts if schedule == "plateau" else 1.0


class Loop:
    """Trains a learner on a prepared folder."""

    def __init__(
        self, learner: Learner, data: Data, config: Config, team: Team, folder: RunFolder
    ) -> None:
        self.learner, self.data, self.config = learner, data, config
        self._team, self.folder, self.batch_size = team, folder, config.batch_size
        self.epoch_steps = -(-data.rows("train") // self.batch_size)
        self.steps = self.epoch_steps * config.epochs
        network = learner.network
        self.logits = tf.function(
            lambda batch: network.logits(batch), input_signature=[network.inputs], autograph=False
        )
        self._best_scores: Results | None = None

    def scores(self, split: str) -> Results | None:
        """The current weights' scores on a split, if it has rows."""
        if split == "valid" and self._best_scores:
            return self._best_scores
        return self._predict(split) if self.data.rows(split) else None

    def current_loss(self) -> float:
        """The validation loss in mid-run."""
        self.learner.settle()
        return self._predict("valid").loss()

    def _predict(self, split: str) -> Results:
        try:
            return predict(self.logits, self.data, split, self._team)
        except FloatingPointError:
            raise _diverged(self.steps) from None

    def ended(self, state: State) -> bool:
        return state.step >= self.steps or state.stale_epochs >= PLATEAU_PATIENCE

    def run(self, state: State, progress: bool) -> None:
        """Trains from `state` to the end, and leaves the learner with the best weights."""
        total, done = self.steps * self.batch_size, state.step * self.batch_size
        with progress_bar(
            "train", total, progress and self._team.chief and done < total, done
        ) as bar:
            self.train(state, bar)
        if not self.steps:
            self._checkpoint(state)
        if state.best_step is None:
            state.best_step = state.step
        elif state.best_step != state.step:
            self._team.announce("the chief has saved the best checkpoint")
            checkpoints.restore(self.folder.checkpoint(state.best_step), self.learner)

    def train(self, state: State, bar: Any = None, until: int | None = None) -> None:
        """Takes the remaining steps, or those `until` a step."""
        with self.data.naming_damage():
            self._train(state, progress_bar("", None, False) if bar is None else bar, until)

    def _train(self, state: State, bar: Any, until: int | None) -> None:
        config, started = self.config, time.perf_counter() - state.seconds
        log_steps = min(MOST_STEPS, max(1, self.steps // LOG_POINTS))
        saving_steps = max(1, config.checkpoint_rows // self.batch_size)
        batches = iter(() if self.ended(state) else self._batches(state.step))
        running = zero = RunningLoss(tf.constant(0.0), tf.constant(0, tf.int64))
        logged = state.step
        while not self.ended(state) and state.step != until:
            periods = self.epoch_steps, saving_steps, log_steps
            end = min(until or self.steps, *((state.step // one + 1) * one for one in periods))
            steps = range(state.step, end)
            factors = [rate_factor(config.schedule, step, self.steps, state.cuts) for step in steps]
            running = self.learner.steps(
                batches, state.earlier_steps + state.step + 1, factors, running
            )
            state.step, factor = end, factors[-1]
            epoch_ends = state.step % self.epoch_steps == 0
            saving = epoch_ends or state.step % saving_steps == 0
            if saving or state.step % log_steps == 0:
                if diverged := int(running.diverged):
                    raise _diverged(diverged - state.earlier_steps)
                loss = float(running.loss) / (state.step - logged)
                state.losses.append((state.step, loss))
                self.folder.log(state.step, {"train/logloss": loss, "train/rate_factor": factor})
                bar.set_postfix_str(_status(loss, state), refresh=False)
                bar.update((state.step - logged) * self.batch_size)
                running, logged = zero, state.step
            if saving:
                self.learner.settle()
            if epoch_ends:
                self._validate(state)
                bar.set_postfix_str(_status(loss, state), refresh=False)
            if saving:
                state.seconds = time.perf_counter() - started
                self._checkpoint(state)
        state.seconds = time.perf_counter() - started

    def _batches(self, step: int) -> tf.distribute.DistributedDataset:
        strategy, worker = self._team.strategy, self._team.worker
        replicas = strategy.num_replicas_in_sync
        local = replicas // worker.count
        arguments = self.batch_size // replicas, self.epoch_steps * local, self.config.seed
        return strategy.distribute_datasets_from_function(
            lambda _: self.data.training(*arguments, step * local, worker, self.config.oov_rate)
        )

    def _validate(self, state: State) -> None:
        best, self._best_scores = self._best_scores, None
        scores = self.scores("valid")
        if not scores:
            return
        loss = scores.loss()
        metrics = {"logloss": loss, "auc": scores.auc()}
        state.validations.append({"step": state.step, **metrics})
        self.folder.log(state.step, {f"valid/{k}": v for k, v in metrics.items() if v is not None})
        # Held-out rows stand in for a run without validation, which cannot react to them.
        improved, reacts = loss < state.best_logloss, not self.data.held_out
        if improved:
            state.best_logloss, state.stale_epochs = loss, 0
        elif reacts and self.config.schedule == "plateau":
            state.cuts, state.stale_epochs = state.cuts + 1, state.stale_epochs + 1
        if improved or not reacts or self.config.keep == "last":
            state.best_step, best = state.step, scores
        self._best_scores = best

    def _checkpoint(self, state: State) -> None:
        self.folder.save_checkpoint(self.learner.variables, dataclasses.asdict(state))


def _status(loss: float, state: State) -> str:
    auc = state.validations[-1]["auc"] if state.validations else None
    return f"loss {loss:.4f}" + (f", valid AUC {auc:.4f}" if auc else "")


def _diverged(step: int) -> DivergedError:
    return DivergedError(f"the loss diverged at step {step}; lower the optimizers' rates")
