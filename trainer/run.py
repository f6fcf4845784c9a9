"""Trains a model on a prepared folder, and exports it."""

from schemas.format.manifest import Manifest
from schemas.format.run import Run
from schemas.settings import read_config
from schemas.terminal import command
from schemas.yaml_files import bundled
from trainer.config import DEFAULT_MODEL, Config, assignments, merge
from trainer.report import metric_rows


def main(name: str = "python -m trainer.run") -> None:
    parser = command.Parser(name, __doc__)
    add = parser.add_argument
    add("--data", default="out/data", help="a prepared folder (default: %(default)s)")
    add("--output", help="the run's folder (default: out/MODEL)")
    add("--config", help=f"a YAML file, or one of {', '.join(bundled('configs'))}")
    add("--set", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="any setting")
    keys = parser.add_settings(Config)
    add("--warm_start", metavar="RUN", help="start from this run's weights and optimizer state")
    add("--overwrite", action="store_true", help="replace a finished run")
    flags = parser.parse_args()
    settings = merge(assignments(flags.set), command.given(flags, keys))
    inherited = {"model": Run.load(flags.warm_start).model} if flags.warm_start else {}
    given = merge(inherited | read_config(flags.config), settings)
    Config.check(given, flags.config or "flags")
    Manifest.load(flags.data)
    output = flags.output or f"out/{given.get('model', DEFAULT_MODEL)}"

    from trainer.train import train

    run = train(
        flags.data,
        output,
        config=flags.config,
        warm_start=flags.warm_start,
        overwrite=flags.overwrite,
        progress=True,
        **settings,
    )
    if run:
        print(metric_rows.trained(run, output))


if __name__ == "__main__":
    command.run(main)
