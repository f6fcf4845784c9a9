"""Shows a prepared folder's first rows as tokens and buckets again, a row to each column."""

from typing import Any

from schemas.format.manifest import SPLITS, Manifest
from schemas.terminal import command
from schemas.terminal.tables import table

WIDEST = 40


def main(name: str) -> None:
    parser = command.Parser(name, __doc__)
    parser.add_argument("data", metavar="PREPARED", help="a prepared folder")
    parser.add_argument("--split", choices=SPLITS, default="train", help="(default: %(default)s)")
    parser.add_argument("--rows", type=int, default=5, help="(default: %(default)s)")
    flags = parser.parse_args()
    Manifest.load(flags.data)

    from beamctr.peeking import peek

    frame = peek(flags.data, flags.split, flags.rows)
    rows = [[_shown(name), *map(_shown, cells.tolist())] for name, cells in frame.items()]
    print(table([["row", *range(1, len(frame) + 1)], *rows]))


def _shown(cell: Any) -> str:
    if cell is None or cell != cell or cell == []:
        return "-"
    if isinstance(cell, float):
        return f"{cell:.4g}"
    text = "|".join(cell) if isinstance(cell, list) else cell
    text = text if text.isprintable() else repr(text)  # A terminal would obey control characters.
    return text if len(text) <= WIDEST else f"{text[: WIDEST - 3]}..."
