"""Drafts a commented schema for a log, and prints it."""

from schemas.terminal import command


def main(name: str = "python -m schemas.infer") -> None:
    parser = command.Parser(name, __doc__)
    add = parser.add_argument
    add("file", nargs="+", help="the log: files, archives, folders or globs")
    add("--label", required=True, help="the label's name or, without a header, its number from 1")
    add("--positive", nargs="+", default=[], help="the label's values that are clicks")
    add("--rows", type=int, default=100_000, help="how many rows to guess from (%(default)s)")
    add("--encoding", default="utf-8", help="of a text file (%(default)s)")
    flags = parser.parse_args()
    if flags.rows < 1:
        parser.error("--rows must be at least 1")

    from pipeline.drafting.draft import draft

    print(
        draft(flags.file, flags.label, flags.rows, flags.encoding, positive=flags.positive), end=""
    )


if __name__ == "__main__":
    command.run(main)
