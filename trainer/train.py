"""From a prepared folder to a finished run: train, evaluate, export, report."""

import contextlib
import os
import shlex
from typing import Any

import tensorflow as tf
import yaml

from schemas.errors import UserError
from schemas.files import storage
from schemas.format.document import fingerprint
from schemas.format.manifest import SPLITS
from schemas.format.run import Run
from schemas.settings import DataSettings, read_config
from schemas.terminal.progress import log
from trainer.config import Config, merge
from trainer.data import Data
from trainer.export import export
from trainer.heads.head import head_of
from trainer.layers.network import Network
from trainer.models import CUSTOM, Factory
from trainer.report import model_size
from trainer.report.page import render
from trainer.training import checkpoints
from trainer.training.loop import Loop, State
from trainer.training.run_folder import CONFIG, REPORT, RunFolder, chiefs_folder
from trainer.training.step import Learner
from trainer.training.team import Team

Path = str | os.PathLike[str]

# A run resumes whatever these are, since they do not say what is learned.
MACHINE_SETTINGS = {"strategy", "xla", "checkpoint_rows"}
# A warm start keeps the earlier run's settings, except for those that follow its data or machine.
NOT_INHERITED = {"epochs", "batch_size", "data", *MACHINE_SETTINGS}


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
    earlier = storage.absolute(warm_start) if warm_start else None
    if hasattr(model, "trainable_variables") and not isinstance(model, type):
        raise UserError("pass the model's class, or a function of the config, and not a layer")
    factory = model if callable(model) else None
    settings |= {"model": CUSTOM if factory else model} if model else {}
    chosen = _choose(os.fspath(config) if config else None, settings, earlier, prepared)
    team = Team.create(chosen.strategy)
    chosen = _for_team(chosen, prepared, team)
    prepared.check(*SPLITS)
    job = fingerprint(
        {key: value for key, value in chosen.to_dict().items() if key not in MACHINE_SETTINGS},
        prepared.manifest.data_id,
        earlier and Run.load(earlier).to_dict(),
        getattr(factory, "__qualname__", None),
    )
    with contextlib.ExitStack() as stack:
        try:
            run_folder, resume = _open_folder(stack, team, folder, job, overwrite)
            if run_folder.path:
                _train(prepared, chosen, factory, team, run_folder, resume, earlier, progress)
        except tf.errors.OpError as error:
            if team.worker.count == 1:
                raise
            raise UserError(
                "lost contact with another worker; start all workers again to resume "
                f"({error.message.strip().splitlines()[0][:200]})"
            ) from None
    return Run.load(folder) if team.chief else None


def _choose(name: str | None, settings: dict[str, Any], earlier: str | None, data: Data) -> Config:
    inherited = {}
    if earlier:
        Run.load(earlier)
        inherited = read_config(f"{earlier}/{CONFIG}")
    inherited = {key: value for key, value in inherited.items() if key not in NOT_INHERITED}
    given = merge(merge(inherited, read_config(name)), settings)
    config = configure(given, data, name or "settings")
    wanted, manifest = DataSettings.parse(config.data or {}, "data"), data.manifest
    actual = manifest.settings.to_dict()
    for key in config.data or ():
        same = wanted.to_dict()[key] == actual[key]
        if key == "schema":  # It may be another name for the same schema.
            with_numbers = wanted.model_copy(update={"numbers": manifest.settings.numbers})
            same = same or with_numbers.load_schema() == manifest.log_schema
        if not same:
            command = ["python", "-m", "pipeline.run", "--config", name or "CONFIG", "--input"]
            command += [*manifest.inputs, "--output", f"{data.folder}_{config.model}"]
            log_kind = f"a {wanted.schema_name} log" if key == "schema" else "it"
            raise UserError(
                f"{data.folder} was prepared with another `{key}` than this configuration's. "
                f"Prepare {log_kind} with:\n  {shlex.join(command)}"
            )
    return config


def configure(given: dict[str, Any], data: Data, source: str = "settings") -> Config:
    """The given settings, over the defaults for this data."""
    totals = data.manifest.totals["train"]
    if not 0 < totals.click_weight < totals.weight:
        kind = "clicks" if not totals.click_weight else "rows without a click"
        raise UserError(f"the training rows of {data.folder} have no {kind}; check the label")
    return Config.resolve(given, source, data.manifest.rows["train"], totals.clicks)


def _for_team(config: Config, data: Data, team: Team) -> Config:
    """The config with its batch size rounded up, to divide among the devices."""
    rows, replicas = data.manifest.rows["train"], team.strategy.num_replicas_in_sync
    if rows < 2 * team.worker.count:
        raise UserError(f"{rows} training rows are too few for {team.worker.count} worker(s)")
    size = config.batch_size + -config.batch_size % replicas
    return config.model_copy(update={"batch_size": size})


def _open_folder(
    stack: contextlib.ExitStack, team: Team, folder: str, job: str, overwrite: bool
) -> tuple[RunFolder, int | None]:
    """The run's folder, and the step to resume from. The chief decides for every worker."""
    run_folder, verdict = None, {}
    if team.chief:
        try:
            run_folder = stack.enter_context(chiefs_folder(folder, job, overwrite))
            steps = run_folder.steps() if run_folder.path else []
            verdict = {"path": run_folder.path, "resume": max(steps, default=None), "job": job}
        except UserError as error:
            verdict = {"error": str(error)}
    verdict = team.announce(verdict)
    if "error" in verdict:
        raise UserError(verdict["error"])
    if verdict["job"] != job:
        raise UserError("this worker's config or data differs from the chief's")
    return run_folder or RunFolder(verdict["path"]), verdict["resume"]


def build(data: Data, config: Config, team: Team, factory: Factory | None = None) -> Learner:
    """An untrained model with its optimizers, which starts at the base rate."""
    manifest = data.manifest
    with team.strategy.scope():
        network = Network(manifest.layout, manifest.table_rows, config, head_of(manifest), factory)
        if team.chief:
            log.info(model_size.describe(network, config))
        network.allocate()
        return Learner(network, config)


def _train(
    data: Data,
    config: Config,
    factory: Factory | None,
    team: Team,
    folder: RunFolder,
    resume: int | None,
    earlier: str | None,
    progress: bool,
) -> None:
    id_map = data.ids_since(earlier) if earlier else None
    learner, state = build(data, config, team, factory), State()
    if resume is not None:
        log.info("Resuming from step %s", f"{resume:,}")
        state = State(**checkpoints.restore(folder.checkpoint(resume), learner))
    elif earlier:
        before = checkpoints.restore(f"{earlier}/{Run.load(earlier).checkpoint}", learner, id_map)
        state.earlier_steps = before["earlier_steps"] + before["step"]
    loop = Loop(learner, data, config, team, folder)
    loop.run(state, progress)
    scores = {split: loop.scores(split) for split in ("valid", "test")}
    folder.close()
    if not (output := folder.output):
        return

    version = int(Run.load(output.folder).export.split("/")[1]) + 1 if output.finished else 1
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
    export(learner.network, data, f"{output.draft}/{run.export}")
    page = render(run, config, data, learner.network, loop.logits, state, scores)
    storage.write(f"{output.draft}/{REPORT}", page)
    storage.write(f"{output.draft}/{CONFIG}", yaml.safe_dump(config.to_dict(), sort_keys=False))
    if Data.open(data.folder).manifest.data_id != data.manifest.data_id:
        raise UserError(f"{data.folder} was prepared again during training, so nothing is exported")
    run.save(output.draft)
    output.publish()
