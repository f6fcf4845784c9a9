"""Scores raw rows with a trained model, into a CSV file in input order."""

from pipeline import flags, summary
from schemas.format.run import Run
from schemas.terminal import command


def main(name: str = "python -m pipeline.score") -> None:
    parser = command.Parser(name, __doc__)
    add = parser.add_argument
    add("--run", required=True, help="a finished run's folder")
    add("--input", nargs="+", action="extend", required=True, help="files, folders or globs")
    add("--output", default="out/scores.csv", help="(default: %(default)s)")
    add("--schema", help="the run's schema with other formats or file settings")
    add("--top_k", type=int, help="keep only each group's K best rows")
    add("--group_by", metavar="COLUMN", help="the column that --top_k groups by")
    add("--max_bad_rows", type=int, default=0, help="leave up to N malformed rows unscored")
    add("--overwrite", action="store_true", help="replace the output if it exists")
    ours, beam_flags = flags.parse(parser)
    if ours.max_bad_rows < 0:
        parser.error("--max_bad_rows must be at least 0")
    Run.load(ours.run)

    from pipeline.runners.engine import Engine
    from pipeline.scoring import score

    scored = score(
        ours.run,
        ours.input,
        ours.output,
        schema=ours.schema,
        top_k=ours.top_k,
        group_by=ours.group_by,
        max_bad_rows=ours.max_bad_rows,
        overwrite=ours.overwrite,
        engine=Engine(beam_flags, progress=True),
    )
    print(summary.drift(scored.rates, scored.training_rates), end="\n\n")
    for line in [*summary.left_out(scored.left_out), *(f"note: {one}" for one in scored.notes)]:
        print(line)
    skipped = f", and left {scored.skipped:,} malformed ones unscored" if scored.skipped else ""
    print(f"Scored {scored.rows:,} rows into {ours.output}{skipped}")


if __name__ == "__main__":
    command.run(main)
