"""Trains on from a store's live model with a log's new files, and publishes if it is no worse."""

import signal
import sys

from beamctr.store.outcome import Update
from beamctr.store.policy import Policy
from pipeline import flags
from schemas.settings import DataSettings
from schemas.terminal import command
from trainer.config import Config, assignments, merge
from trainer.report import metric_rows

MOST_SHOWN = 3


def main(name: str) -> None:
    parser = command.Parser(name, __doc__)
    add = parser.add_argument
    add("--logs", nargs="+", action="extend", required=True, help="files, folders or globs")
    add("--store", required=True, help="the folder of the model's versions")
    add("--schema", help="a bundled schema or a YAML file; a new store needs one")
    add("--watch", action="store_true", help="go on, with each file that arrives")
    add("--retry", action="store_true", help="take the files that were refused or rolled back")
    add("--force", action="store_true", help="the same, and publish even a worse model")
    keys = parser.add_settings(Policy)
    add("--config", help="a named configuration or a YAML file")
    add("--set", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="any setting")
    keys += parser.add_settings(Config, but=["strategy"])
    keys += parser.add_settings(DataSettings, but=("schema", "seed", "max_rows", "split"))
    ours, beam_flags = flags.parse(parser)
    settings = merge(assignments(ours.set), command.given(ours, [*keys, "schema", "config"]))
    if ours.watch and (ours.retry or ours.force):
        parser.error("--retry and --force are decisions about some files, so not for --watch")

    from beamctr.store.updating import update
    from beamctr.store.watching import REFUSED, watch

    if ours.watch:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # This stops a running update too.
        watch(ours.logs, ours.store, settings, [one for one in sys.argv[1:] if one != "--watch"])
    options = {"retry": ours.retry, "force": ours.force, "beam_flags": beam_flags}
    done = update(ours.logs, ours.store, progress=True, **options, **settings)
    print("\n".join(_lines(done, ours.store)))
    sys.exit(REFUSED if done.refusals else 0)


def _lines(done: Update, store: str) -> list[str]:
    measured = metric_rows.splits(done.run) if done.run else {}
    lines = [metric_rows.metrics("split", measured)] if measured else []
    lines += [f"check: {one}" for one in done.checks] + [f"note: {one}" for one in done.notes]
    lines += [f"waiting: {path} {reason}" for path, reason in done.waiting.items()]
    if done.copies:
        lines.append(f"counted before, under another name or date: {_some(done.copies)}")
    if done.held:
        lines.append(f"held until --retry or --force: {_some(done.held)}")
    for refusal in done.refusals:
        lines.append(f"Refused {_some([file.path for file in refusal.files])}: {refusal.reason}")
    if done.version:
        lines.append(f"Published {store}/versions/{done.version} from {_some(done.files)}")
        lines.append(f"report: {store}/runs/{done.version}/report.html")
    elif done.refusals:
        lines.append("Mend or remove the files, or pass --retry or --force")
    else:
        lines.append("No new files to take")
    return lines


def _some(paths: list[str]) -> str:
    more = len(paths) - MOST_SHOWN
    return ", ".join(paths[:MOST_SHOWN]) + f" and {more:,} more" * (more > 0)
