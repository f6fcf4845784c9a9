"""From what the user asks for to a run's config, and to an untrained model."""

import shlex
from typing import Any

from schemas.errors import UserError
from schemas.format.document import fingerprint
from schemas.format.run import Run
from schemas.settings import DataSettings, read_config
from trainer import defaults
from trainer.config import Config, merge
from trainer.data import Data
from trainer.heads.head import clicks_of, head_of, require_learnable
from trainer.layers.network import Network
from trainer.models import Factory
from trainer.training import version_1
from trainer.training.run_folder import CONFIG
from trainer.training.step import Learner
from trainer.training.team import Team

# A run resumes whatever these are, since they do not say what is learned.
MACHINE_SETTINGS = {"strategy", "xla", "checkpoint_rows"}
# A warm start keeps the earlier run's settings, except for those that follow its data or machine.
NOT_INHERITED = {"epochs", "keep", "batch_size", "data", *MACHINE_SETTINGS}
TABLE_OPTIMIZERS = ("embedding_optimizer", "wide_optimizer")


def given_settings(
    name: str | None, settings: dict[str, Any], earlier: str | None, adapting: bool = True
) -> dict[str, Any]:
    """`settings`, over the named file's, over an `earlier` run's.

    Without `adapting` those to a warm start, they are as format version 1 had them.
    """
    inherited, configured = {}, version_1.completed(read_config(name))
    if earlier:
        Run.load(earlier)
        inherited = version_1.completed(read_config(f"{earlier}/{CONFIG}"))
        if (
            lost := {"model", "dimension", "dense_optimizer", "wide_optimizer", "seed"}
            - inherited.keys()
        ):
            raise UserError(f"{earlier}/{CONFIG} is damaged: it has no {min(lost)}")
        # The penalty has done its work, and would now erase every id that the new rows lack.
        inherited = merge(inherited, {key: {"table_l2": 0} for key in TABLE_OPTIMIZERS})
    inherited = {key: value for key, value in inherited.items() if key not in NOT_INHERITED}
    if earlier and adapting and "epochs" not in configured | settings:
        inherited = merge(inherited, defaults.for_warm_start(inherited))
    return merge(merge(inherited, configured), settings)


def require_data_as_configured(config: Config, data: Data, name: str | None) -> None:
    """Refuses data that was prepared otherwise than the config's `data` section says."""
    wanted, manifest = DataSettings.parse(config.data or {}, "data"), data.manifest
    actual = manifest.settings.to_dict()
    for key in config.data or ():
        same = wanted.to_dict()[key] == actual[key]
        if key == "schema":  # It may be another name for the same schema.
            with_numbers = wanted.model_copy(update={"numbers": manifest.settings.numbers})
            same = same or with_numbers.load_schema().means(manifest.log_schema)
        if not same:
            command = ["python", "-m", "pipeline.run", "--config", name or "CONFIG", "--input"]
            command += [*manifest.inputs, "--output", f"{data.folder}_{config.model}"]
            log_kind = f"a {wanted.schema_name} log" if key == "schema" else "it"
            raise UserError(
                f"{data.folder} was prepared with another `{key}` than this configuration's. "
                f"Prepare {log_kind} with:\n  {shlex.join(command)}"
            )


def configure(
    given: dict[str, Any],
    data: Data,
    source: str = "settings",
    factory: Factory | None = None,
    changes: dict[str, Any] | None = None,
) -> Config:
    """The given settings, over the defaults for this data with any `changes`."""
    require_learnable(data.manifest, data.folder)
    rows, clicks = data.manifest.rows["train"], clicks_of(data.manifest).rows
    return Config.resolve(given, source, rows, clicks, factory, changes)


def job_name(config: Config, data: Data, earlier: str | None, factory: Factory | None) -> str:
    """What tells this run's unfinished work from any other's."""
    # Format version 1 has cross_layers in the name of every model's run.
    learning = config.model_dump(include={"cross_layers"}) | config.to_dict()
    return fingerprint(
        {
            key: value
            for key, value in version_1.without_unused_keys(learning).items()
            if key not in MACHINE_SETTINGS
        },
        data.manifest.data_id,
        earlier
        and Run.load(earlier).model_dump(mode="json", exclude={"search", "parent", "lineage"}),
        getattr(factory, "__qualname__", None),
    )


def for_team(config: Config, data: Data, team: Team) -> Config:
    """The config with its batch size rounded up, to divide among the devices."""
    rows, replicas = data.manifest.rows["train"], team.strategy.num_replicas_in_sync
    if rows < 2 * team.worker.count:
        raise UserError(f"{rows} training rows are too few for {team.worker.count} worker(s)")
    size = config.batch_size + -config.batch_size % replicas
    return config.model_copy(update={"batch_size": size})


def network(data: Data, config: Config, team: Team, factory: Factory | None = None) -> Network:
    """An untrained model, which starts at the base rate. Its tables take no memory yet."""
    manifest = data.manifest
    with team.strategy.scope():
        return Network(manifest.layout, manifest.table_rows, config, head_of(manifest), factory)


def learner(network: Network, config: Config, team: Team) -> Learner:
    """A network with its tables and optimizers."""
    with team.strategy.scope():
        network.allocate()
        return Learner(network, config)


def build(data: Data, config: Config, team: Team) -> Learner:
    return learner(network(data, config, team), config, team)
