"""Searches for a model's best settings on validation rows, and saves them as a config."""

import shlex

from schemas.format.manifest import Manifest
from schemas.settings import read_config
from schemas.terminal import command
from schemas.terminal.tables import table
from trainer.config import Config, assignments, merge


def main(name: str = "python -m trainer.tune") -> None:
    parser = command.Parser(name, __doc__)
    add = parser.add_argument
    add("--data", default="out/data", help="a prepared folder (default: %(default)s)")
    add(
        "--output", default="out/tuned", help="for the trials and the config (default: %(default)s)"
    )
    add("--trials", type=int, help="stop after this many in all (default: 30, without --minutes)")
    add("--minutes", type=float, help="start no trial after this much time in all")
    add("--space", help="a YAML file that changes the model's search space")
    add("--config", help="a named configuration or a YAML file, whose settings are fixed")
    add("--set", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="fix a setting")
    keys = parser.add_settings(Config)
    add("--overwrite", action="store_true", help="discard the folder's earlier trials")
    flags = parser.parse_args()
    settings = merge(assignments(flags.set), command.given(flags, keys))
    Config.check(merge(read_config(flags.config), settings), flags.config or "flags")
    Manifest.load(flags.data)

    from trainer.search.tuning import tune

    options = command.given(flags, ["trials", "minutes", "space", "config", "overwrite"])
    tuning = tune(flags.data, flags.output, **options, **settings)
    print(table(tuning.rows(), left=(1,)))
    best = 1 + tuning.trials.index(tuning.best)
    print(f"Trial {best} is best. To train it:")
    print(
        " ",
        shlex.join(
            ["beamctr", "train", "--data", flags.data, "--config", f"{flags.output}/config.yaml"]
        ),
    )


if __name__ == "__main__":
    command.run(main)
