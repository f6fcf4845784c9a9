"""Compares runs on a raw labelled log, with a paired interval for each difference."""

from typing import Any

from schemas.terminal import command
from schemas.terminal.progress import log
from schemas.terminal.tables import table
from trainer.report.metric_rows import TITLES

HIGHER_IS_BETTER = {"auc", "group_auc", "group_ndcg"}


def main(name: str) -> None:
    parser = command.Parser(name, __doc__)
    add = parser.add_argument
    add("runs", nargs="+", metavar="RUN", help="runs, exports or stores; the first is the baseline")
    add("--input", nargs="+", action="extend", required=True, help="files, folders or globs")
    add("--by", nargs="+", action="extend", default=[], metavar="COLUMN", help="give segments")
    add("--group", metavar="COLUMN", help="rows that belong together (default: the schema's)")
    add("--max_bad_rows", type=int, default=0, help="leave up to N malformed rows out")
    add("--json", action="store_true", help="print JSON instead of a table")
    flags = parser.parse_args()
    if flags.max_bad_rows < 0:
        parser.error("--max_bad_rows must be at least 0")

    from beamctr.comparing import compare

    options = command.given(flags, ["by", "group", "max_bad_rows"])
    found = compare(flags.runs, flags.input, progress=True, **options)
    notes = [f"note: {note}" for note in found.attrs["notes"]]
    if flags.json:
        print(found.to_json(orient="records", indent=1, double_precision=15))
        for note in notes:
            log.info("%s", note)
        return
    several = found["label"].nunique() > 1
    for (segment, label), own in found.groupby(["segment", "label"], sort=False):
        print(f"{segment}{f', {label}' * several}: {own['rows'].iloc[0]:,} rows")
        rows = [_row(one, flags.runs[0]) for one in own.itertuples()]
        titles = ["metric", "run", "value", "difference", "95% interval", ""]
        print(table([titles, *rows], left=(0, 1, 5)), end="\n\n")
    print(*notes, sep="\n", end="\n" * bool(notes))


def _row(one: Any, baseline: str) -> list[Any]:
    if one.run == baseline:
        return [TITLES[one.metric], one.run, one.value, "", "", ""]
    verdict = "better" if (one.difference > 0) == (one.metric in HIGHER_IS_BETTER) else "worse"
    interval = f"{one.low:+.4f} to {one.high:+.4f}"
    unclear = one.low <= 0 <= one.high
    return ["", one.run, one.value, f"{one.difference:+.4f}", interval, "" if unclear else verdict]
