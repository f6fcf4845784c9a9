"""Tunes a model's settings with Optuna, on validation rows alone."""

import csv
import io
import math
import os
import time
from collections.abc import Callable
from typing import Any

import optuna
import yaml
from optuna.trial import TrialState

from schemas.errors import UserError
from schemas.files import storage
from schemas.files.lock import locked
from schemas.files.output import HOME
from schemas.format.document import Document, fingerprint
from schemas.terminal import quiet
from schemas.terminal.progress import log
from schemas.validation import Settings
from trainer.config import Config, nested
from trainer.data import Data
from trainer.search import space as spaces
from trainer.training import setup
from trainer.training.loop import DivergedError, Loop, State
from trainer.training.run_folder import CONFIG, RunFolder
from trainer.training.team import Team

Path = str | os.PathLike[str]

TABLE = "trials.csv"
USUAL_TRIALS, RANDOM_TRIALS = 30, 8
FEWEST_ROWS = 1000
LOOKS = 3  # A trial can be pruned after each quarter of its steps but the last.


class TunedTrial(Settings):
    """`looks` are its validation losses on the way, and `drawn` its settings for Optuna."""

    state: str  # complete, pruned, diverged or invalid
    settings: dict[str, Any]
    drawn: dict[str, int | float]
    looks: tuple[float, ...]
    seconds: float
    logloss: float | None = None
    auc: float | None = None


class Tuning(Document):
    """tuning.json: the trials so far. `job` identifies their data, space and fixed settings."""

    FILE = "tuning.json"
    FOLDER = "tuning"

    job: str
    trials: tuple[TunedTrial, ...] = ()

    @property
    def best(self) -> TunedTrial | None:
        complete = (trial for trial in self.trials if trial.logloss is not None)
        return min(complete, key=lambda trial: trial.logloss or 0, default=None)

    def rows(self) -> list[list[Any]]:
        """A row of titles, and a row for each trial."""
        rows: list[list[Any]] = [
            ["trial", "state", "log loss", "AUC", "seconds", *self.trials[0].settings]
        ]
        for number, one in enumerate(self.trials, 1):
            tried = map(_as_typed, one.settings.values())
            rows.append([number, one.state, one.logloss, one.auc, round(one.seconds), *tried])
        return rows


@quiet.quietly()
def tune(
    data: Path,
    output: Path,
    *,
    trials: int | None = None,
    minutes: float | None = None,
    space: Path | None = None,
    config: Path | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> Tuning:
    """Tries settings until the budget, which counts earlier calls too, is spent.

    `settings` and those of `config` are fixed. The best config is saved in `output`.
    """
    if (trials is not None and trials < 1) or (minutes is not None and not minutes > 0):
        raise UserError("--trials and --minutes must be above 0")
    prepared, folder, name = (
        Data.open(os.fspath(data)),
        storage.absolute(output),
        os.fspath(config) if config else None,
    )
    storage.require_writable(folder)
    given = setup.given_settings(name, settings, None)
    usual = setup.configure(given, prepared, name or "settings")
    setup.require_data_as_configured(usual, prepared, name)
    ranges, team = (
        spaces.of_model(usual, os.fspath(space) if space else None, given),
        Team.create(usual.strategy),
    )
    if team.worker.count > 1:
        raise UserError("tune runs on one machine; unset TF_CONFIG")

    def configure(changes: dict[str, Any]) -> Config:
        chosen = setup.configure(given, prepared, "the search space", changes=changes)
        return setup.for_team(chosen, prepared, team)

    for extreme in spaces.extremes(ranges):
        configure(extreme)
    prepared.check("train", "valid")
    rows = prepared if prepared.rows("valid") else prepared.holding_out()
    if rows.held_out and prepared.rows("train") < FEWEST_ROWS:
        raise UserError(f"{prepared.folder} has no validation rows, and too few to hold some out")
    job = fingerprint(prepared.manifest.data_id, usual.to_dict(), repr(ranges))
    most_trials = trials or (math.inf if minutes else USUAL_TRIALS)
    with locked(f"{folder}/{HOME}/lock", folder):
        tuning = _resumed(folder, job, overwrite)
        while len(tuning.trials) < most_trials and sum(t.seconds for t in tuning.trials) < 60 * (
            minutes or math.inf
        ):
            trial = _next_trial(tuning, ranges, usual.seed, configure, rows, team)
            tuning = tuning.model_copy(update={"trials": (*tuning.trials, trial)})
            tuning.save(folder)
            _publish(tuning, folder, configure)
            found = trial.state if trial.logloss is None else f"log loss {trial.logloss:.4f}"
            log.info("trial %s: %s", len(tuning.trials), found)
        _publish(tuning, folder, configure)  # An earlier call may have been killed before this.
    if not tuning.best:
        raise UserError("every trial diverged or was invalid; change the search space")
    return tuning


def _resumed(folder: str, job: str, overwrite: bool) -> Tuning:
    if not storage.is_file(f"{folder}/{Tuning.FILE}"):
        for name in (name for name in (CONFIG, TABLE) if storage.is_file(f"{folder}/{name}")):
            raise UserError(f"{folder}/{name} is in the way; move it, or choose another --output")
    elif not overwrite:
        if (tuning := Tuning.load(folder)).job == job:
            return tuning
        raise UserError(
            f"{folder} was tuned with other data, settings or space; --overwrite discards that"
        )
    for name in CONFIG, TABLE:
        storage.remove(f"{folder}/{name}")
    return Tuning(job=job)


def _next_trial(
    tuning: Tuning,
    ranges: spaces.Space,
    seed: int,
    configure: Callable[[dict[str, Any]], Config],
    rows: Data,
    team: Team,
) -> TunedTrial:
    """The study is rebuilt from the stored trials, so a resumed one goes on as if unbroken."""
    distributions, started = spaces.distributions(ranges), time.perf_counter()
    sampler = optuna.samplers.TPESampler(
        n_startup_trials=RANDOM_TRIALS, seed=(seed * 10_007 + len(tuning.trials)) % 2**32
    )
    study = optuna.create_study(
        sampler=sampler, pruner=optuna.pruners.MedianPruner(n_warmup_steps=1)
    )
    for one in tuning.trials:
        state = TrialState.PRUNED if one.logloss is None else TrialState.COMPLETE
        looks = dict(enumerate(one.looks))
        known: dict[str, Any] = {
            "params": one.drawn,
            "distributions": distributions,
            "intermediate_values": looks,
        }
        study.add_trial(optuna.trial.create_trial(state=state, value=one.logloss, **known))
    trial = study.ask(distributions)
    settings, losses = spaces.values(ranges, trial.params), list[float]()

    def keeps_up(loss: float) -> bool:
        trial.report(loss, len(losses))
        losses.append(loss)
        return not trial.should_prune()

    try:
        config = configure(nested(settings))
    except UserError as error:  # Each value is allowed, but not with the others.
        log.info("%s", error)
        result: dict[str, Any] = {"state": "invalid"}
    else:
        try:
            result = _train(config, rows, team, keeps_up)
        except DivergedError:
            result = {"state": "diverged"}
    seconds = time.perf_counter() - started
    return TunedTrial(
        settings=settings, drawn=trial.params, looks=tuple(losses), seconds=seconds, **result
    )


def _train(
    config: Config, rows: Data, team: Team, keeps_up: Callable[[float], bool]
) -> dict[str, Any]:
    loop, state = Loop(setup.build(rows, config, team), rows, config, team, RunFolder("")), State()
    for look in range(1, LOOKS + 1):
        loop.train(state, until=loop.steps * look // (LOOKS + 1))
        if not keeps_up(min(loop.current_loss(), state.best_logloss)):
            return {"state": "pruned"}
    loop.train(state)
    found = state.exported_validation()
    return {"state": "complete", "logloss": found["logloss"], "auc": found["auc"]}


def _publish(tuning: Tuning, folder: str, configure: Callable[[dict[str, Any]], Config]) -> None:
    csv.writer(text := io.StringIO()).writerows(tuning.rows())
    storage.write(f"{folder}/{TABLE}", text.getvalue())
    if tuning.best:
        best = configure(nested(tuning.best.settings)).to_dict()
        storage.write(f"{folder}/{CONFIG}", yaml.safe_dump(best, sort_keys=False))


def _as_typed(value: Any) -> str:
    """A value as `--set` takes it."""
    if isinstance(value, list):
        return f"[{','.join(map(_as_typed, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)
