"""Evaluates finished runs on a split of a prepared folder. Several runs are compared."""

import json

from schemas.format.manifest import SPLITS, Manifest
from schemas.format.run import Run
from schemas.terminal import command
from trainer.report import metric_rows


def main(name: str = "python -m trainer.evaluate") -> None:
    parser = command.Parser(name, __doc__)
    add = parser.add_argument
    add("--run", nargs="+", action="extend", required=True, help="one or more run folders")
    add("--data", default="out/data", help="a prepared folder (default: %(default)s)")
    add("--split", choices=SPLITS, default="test", help="(default: %(default)s)")
    add("--json", action="store_true", help="print JSON instead of tables")
    flags = parser.parse_args()
    Manifest.load(flags.data)
    for run in flags.run:
        Run.load(run)

    from trainer.evaluation import evaluate

    results = {run: evaluate(run, flags.data, flags.split) for run in flags.run}
    if flags.json:
        print(json.dumps(results, indent=1))
        return
    print(metric_rows.metrics("run", results))
    if len(results) == 1 and "calibration" in results[flags.run[0]]:
        bins = enumerate(results[flags.run[0]]["calibration"], 1)
        print("\n" + metric_rows.metrics("score decile", {str(at): one for at, one in bins}))


if __name__ == "__main__":
    command.run(main)
