"""Writes a synthetic archive in the layout of Criteo's dac.tar.gz."""

from schemas.files import storage
from schemas.terminal import command


def main(name: str = "python -m pipeline.sample") -> None:
    parser = command.Parser(name, __doc__)
    add = parser.add_argument
    add("--rows", type=int, default=100_000, help="labelled rows (%(default)s)")
    add("--seed", type=int, default=0, help="picks the rows (%(default)s)")
    add("--click_rate", type=float, default=0.2562, help="share of clicks (%(default)s)")
    add("--drift", type=float, default=0.0, help="share of tokens replaced by new ones (0)")
    add("--output", default="out/sample.tar.gz", help="the archive to write (%(default)s)")
    add("--overwrite", action="store_true", help="replace the archive if it exists")
    flags = parser.parse_args()
    if flags.rows < 1 or flags.seed < 0:
        parser.error("--rows must be at least 1, and --seed at least 0")
    if not (0 < flags.click_rate < 1 and 0 <= flags.drift <= 1):
        parser.error("--click_rate and --drift must lie between 0 and 1")
    storage.require_writable(flags.output)
    if storage.is_file(flags.output) and not flags.overwrite:
        parser.error(f"{flags.output} exists; pass --overwrite to replace it")

    from pipeline.synthetic import archive as synthetic

    synthetic.write_archive(flags.output, flags.rows, flags.seed, flags.click_rate, flags.drift)
    print(f"Wrote {flags.rows:,} synthetic labelled rows to {flags.output}")


if __name__ == "__main__":
    command.run(main)
