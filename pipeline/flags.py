"""Parses a command's own flags, and leaves the rest to Beam."""

import argparse

from schemas.errors import nearest
from schemas.terminal.command import Parser


def parse(parser: Parser) -> tuple[argparse.Namespace, list[str]]:
    """Our flags and Beam's. A near miss of ours is refused here, before Beam's slow import."""
    parser.epilog = "Any other flag, such as --runner, goes to Beam."
    ours, others = parser.parse_known_args()
    names = [f"--{name}" for name in vars(ours)]
    for position, word in enumerate(others):
        flag, previous = word.partition("=")[0], others[position - 1] if position else "="
        if not word.startswith("--") and ("=" in previous or not previous.startswith("--")):
            parser.error(f"unexpected argument {word!r}; files go after --input")
        if word.startswith("--") and (close := nearest(flag, names, likeness=0.8)):
            parser.error(f"unknown flag {flag!r}; did you mean {close!r}?")
    return ours, others
