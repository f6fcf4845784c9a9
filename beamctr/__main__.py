"""From a raw click log to a trained, servable click-through-rate model."""

import importlib
import sys

from schemas.errors import UserError, unknown
from schemas.terminal import command
from schemas.terminal.tables import table

COMMANDS = {
    "fit": ("beamctr.commands.fit", "draft a schema, prepare a log and train a model"),
    "infer": ("schemas.infer", "draft a schema for a log"),
    "sample": ("pipeline.sample", "write a synthetic log"),
    "prepare": ("pipeline.run", "turn a log into TFRecords"),
    "train": ("trainer.run", "train and export a model"),
    "tune": ("trainer.tune", "search for a model's best settings"),
    "evaluate": ("trainer.evaluate", "measure runs on prepared rows"),
    "score": ("pipeline.score", "score a log's rows into a CSV file"),
    "compare": ("beamctr.commands.compare", "say which run is better on a labelled log"),
    "peek": ("beamctr.commands.peek", "show prepared rows as tokens and buckets"),
    "update": ("beamctr.commands.update", "train on with new files, and publish if no worse"),
    "rollback": ("beamctr.commands.rollback", "return to an earlier version"),
    "serve": ("beamctr.commands.serve", "answer requests over HTTP"),
}


def dispatch() -> None:
    name = sys.argv.pop(1) if sys.argv[1:] else "--help"
    if name in ("-h", "--help"):
        rows = [["", name, purpose] for name, (_, purpose) in COMMANDS.items()]
        print(f"usage: beamctr COMMAND [flags]\n\n{__doc__}\n\n{table(rows, left=(1, 2))}")
        print("\n`beamctr COMMAND --help` lists a command's flags.")
    elif name in COMMANDS:
        importlib.import_module(COMMANDS[name][0]).main(f"beamctr {name}")
    else:
        raise UserError(unknown("command", name, COMMANDS))


def main() -> None:
    command.run(dispatch)


if __name__ == "__main__":
    main()
