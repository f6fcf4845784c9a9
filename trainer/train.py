"""From a prepared folder to a finished run: fit the weights, then evaluate, export and report."""

import contextlib
import os
from typing import Any

import tensorflow as tf
import yaml

from schemas.errors import UserError
from schemas.files import storage
from schemas.format.manifest import SPLITS
from schemas.format.run import Run
from schemas.terminal import quiet
from schemas.terminal.progress import log
from trainer.data import Data
from trainer.export import export
from trainer.models import CUSTOM, Factory
from trainer.report.page import render
from trainer.training import checkpoints, setup
from trainer.training.loop import Loop, State
from trainer.training.run_folder import CONFIG, REPORT, RunFolder, chiefs_folder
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
    chosen = setup.choose(
        os.fspath(config) if config else None, settings, earlier, prepared, factory
    )
    team = Team.create(chosen.strategy)
    chosen = setup.for_team(chosen, prepared, team)
    prepared.check(*SPLITS)
    for note in prepared.manifest.notes if team.chief else ():
        log.info("note: %s", note)
    job = setup.job_name(chosen, prepared, earlier, factory)
    network = setup.network(prepared, chosen, team, factory)
    state = State(model=network.digest() if factory else None)
    with contextlib.ExitStack() as stack:
        try:
            run_folder, resume = _open_folder(stack, team, folder, job, state.model, overwrite)
            if run_folder.path:
                loop = Loop(
                    setup.learner(network, chosen, team), prepared, chosen, team, run_folder
                )
                finish(loop, fit(loop, state, resume, earlier, progress))
        except LOST_CONTACT as error:
            if team.worker.count == 1:
                raise
            raise UserError(
                "lost contact with another worker; start all workers again to resume "
                f"({error.message.strip().splitlines()[0][:200]})"
            ) from None
    return Run.load(folder) if team.chief else None


def _open_folder(
    stack: contextlib.ExitStack,
    team: Team,
    folder: str,
    job: str,
    model: str | None,
    overwrite: bool,
) -> tuple[RunFolder, int | None]:
    """The run's folder, and the step to resume from. The chief decides for every worker."""
    run_folder, verdict = None, {}
    if team.chief:
        try:
            run_folder = stack.enter_context(chiefs_folder(folder, job, overwrite))
            resume = run_folder.last_whole(model, overwrite) if run_folder.path else None
            verdict = {"path": run_folder.path, "resume": resume, "job": job}
        except UserError as error:
            verdict = {"error": str(error)}
    verdict = team.announce(verdict)
    if "error" in verdict:
        raise UserError(verdict["error"])
    if verdict["job"] != job:
        raise UserError("this worker's config or data differs from the chief's")
    return run_folder or RunFolder(verdict["path"]), verdict["resume"]


def fit(loop: Loop, state: State, resume: int | None, earlier: str | None, progress: bool) -> State:
    """Trains from the step `resume`, an `earlier` run or the start, to the best weights."""
    if resume is not None:
        log.info("Resuming from step %s", f"{resume:,}")
        state = State(**checkpoints.restore(loop.folder.checkpoint(resume), loop.learner))
    elif earlier:
        path, id_map = f"{earlier}/{Run.load(earlier).checkpoint}", loop.data.ids_since(earlier)
        before = checkpoints.restore(path, loop.learner, id_map)
        state.earlier_steps = before["earlier_steps"] + before["step"]
    loop.run(state, progress)
    return state


def finish(loop: Loop, state: State) -> None:
    """Scores the fitted weights, and has the chief publish them with their export and report."""
    data, config, network = loop.data, loop.config, loop.learner.network
    data.require_unchanged()
    scores = {split: loop.scores(split) for split in ("valid", "test")}
    loop.folder.close()
    if not (output := loop.folder.output):
        return
    versions = [name.split("/")[0] for name in storage.names(f"{output.folder}/export")]
    version = 1 + max(map(int, filter(str.isdecimal, versions)), default=0)
    run = Run(
        model=config.model,
        valid=scores["valid"] and scores["valid"].summary(),
        test=scores["test"] and scores["test"].summary(),
        train_seconds=state.seconds,
        rows_per_second=state.step * loop.batch_size / state.seconds,
        steps=state.step,
        checkpoint=checkpoints.name(state.best_step or 0),
        export=f"export/{version}",
    )
    export(network, data, f"{output.draft}/{run.export}")
    page = render(run, config, data, network, loop.logits, state, scores)
    storage.write(f"{output.draft}/{REPORT}", page)
    storage.write(f"{output.draft}/{CONFIG}", yaml.safe_dump(config.to_dict(), sort_keys=False))
    run.save(output.draft)
    output.publish()
