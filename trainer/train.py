"""From a prepared folder to a finished run: fit the weights, then evaluate, export and report."""

import os
from typing import Any

import tensorflow as tf
import yaml

from schemas.errors import UserError
from schemas.files import storage
from schemas.format.manifest import SPLITS
from schemas.format.run import Run, Trial
from schemas.terminal import quiet
from schemas.terminal.progress import log
from trainer.data import Data
from trainer.evaluation.parent import Parent
from trainer.export import export
from trainer.models import CUSTOM, Factory
from trainer.report.page import render
from trainer.search.defaults import Search
from trainer.search.plan import Plan
from trainer.training import checkpoints, setup
from trainer.training.loop import Loop, State
from trainer.training.run_folder import CONFIG, REPORT, RunFolder
from trainer.training.session import Session
from trainer.training.team import Team

Path = str | os.PathLike[str]

LOST_CONTACT = (
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.UnavailableError,
)


@quiet.quietly()
def train(
    data: Path,
    output: Path,
    *,
    model: str | Factory | None = None,
    config: Path | None = None,
    warm_start: Path | None = None,
    overwrite: bool = False,
    progress: bool = False,
    **settings: Any,
) -> Run | None:
    """Trains a model, or resumes its training. `settings` are the keys of `Config`.

    `model` is a name, or a function from the config to a Keras layer of your own. Of several
    workers, only the chief returns the run.
    """
    prepared, folder = Data.open(os.fspath(data)), storage.absolute(output)
    earlier = Run.locate(warm_start) if warm_start else None
    if hasattr(model, "trainable_variables") and not isinstance(model, type):
        raise UserError("pass the model's class, or a function of the config, and not a layer")
    factory = model if callable(model) else None
    settings |= {"model": CUSTOM if factory else model} if model else {}
    name = os.fspath(config) if config else None
    given = setup.given_settings(name, settings, earlier)
    first = setup.configure(given, prepared, name or "settings", factory)
    setup.require_data_as_configured(first, prepared, name)
    team = Team.create(first.strategy)
    session = Session(prepared, team, factory, earlier, overwrite, progress)
    plan = Plan.make(session, folder, name, settings)
    prepared.check(*SPLITS)
    for note in prepared.manifest.notes if team.chief else ():
        log.info("note: %s", note)
    try:
        with session.folder(folder, plan.job) as run_folder:
            if run_folder.path and plan.rows:
                search = Search(session, run_folder, plan.rows, plan.given)
                finish(run_folder, *search.run(), search.trials, earlier)
            elif run_folder.path:
                fitted = session.fit(session.configure(plan.given), run_folder)
                finish(run_folder, *fitted, [], earlier)
    except LOST_CONTACT as error:
        if team.worker.count == 1:
            raise
        raise UserError(
            "lost contact with another worker; start all workers again to resume "
            f"({error.message.strip().splitlines()[0][:200]})"
        ) from None
    return Run.load(folder) if team.chief else None


def finish(
    folder: RunFolder, loop: Loop, state: State, trials: list[Trial], earlier: str | None
) -> None:
    """Scores the fitted weights, and has the chief publish them with their export and report."""
    data, config, network = loop.data, loop.config, loop.learner.network
    data.require_unchanged()
    scores = {split: loop.scores(split) for split in ("valid", "test")}
    folder.close()
    if not (output := folder.output):
        return
    versions = [name.split("/")[0] for name in storage.names(f"{output.folder}/export")]
    version = 1 + max(map(int, filter(str.isdecimal, versions)), default=0)
    named = bool(data.manifest.log_schema.named_labels)
    parent = Parent(earlier, data) if earlier else None
    run = Run(
        model=config.model,
        valid=scores["valid"] and scores["valid"].summary(named),
        test=scores["test"] and scores["test"].summary(named),
        train_seconds=sum(one.seconds for one in trials if not one.chosen or not data.rows("valid"))
        + state.seconds,
        search=tuple(trials),
        rows_per_second=state.step * loop.batch_size / state.seconds,
        steps=state.step,
        checkpoint=checkpoints.name(state.best_step or 0),
        export=f"export/{version}",
        parent=parent.metrics if parent else None,
        lineage=parent.lineage(output.folder) if parent else (),
    )
    export(network, data, f"{output.draft}/{run.export}", parent.tables if parent else ())
    page = render(run, config, data, network, loop.logits, state, scores, parent)
    storage.write(f"{output.draft}/{REPORT}", page)
    storage.write(f"{output.draft}/{CONFIG}", yaml.safe_dump(config.to_dict(), sort_keys=False))
    run.save(output.draft)
    output.publish()
