"""Drafts a commented schema from the first rows of a file, and prints it."""

from schemas.terminal import command


def main(name: str = "python -m schemas.infer") -> None:
    parser = command.Parser(name, __doc__)
    add = parser.add_argument
    add("file", help="delimited text or Parquet: a file, an archive, a folder or a glob")
    add("--label", required=True, help="the label's name or, without a header, its number from 1")
    add("--rows", type=int, default=100_000, help="how many rows to look at (%(default)s)")
    add("--encoding", default="utf-8", help="of a text file (%(default)s)")
    flags = parser.parse_args()
    if flags.rows < 1:
        parser.error("--rows must be at least 1")

    from pipeline.drafting.draft import draft

    print(draft(flags.file, flags.label, flags.rows, flags.encoding), end="")


if __name__ == "__main__":
    command.run(main)
