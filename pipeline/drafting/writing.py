"""Chooses the roles among guessed columns, and writes everything down as a commented schema."""

import dataclasses
import json
import re
from collections.abc import Iterator
from typing import Any

from pipeline.columns.dates import DAY
from pipeline.drafting import names
from pipeline.drafting.outline import Outline
from pipeline.drafting.sampled import Guess
from schemas.errors import UserError
from schemas.schema import Schema
from schemas.yaml_files import parse_yaml

MOST_UNTIMED = 0.1


@dataclasses.dataclass
class Draft:
    outline: Outline
    label_rule: dict[str, Any]
    label_comment: str
    missing: list[str]
    decimal: str | None
    guesses: dict[str, Guess]
    blanks: dict[str, float]  # Each column's share of missing cells.
    bad_rows: int = 0
    first_bad: str = ""

    def schema(self) -> Schema:
        if not any(guess.kind for guess in self.guesses.values()):
            reasons = " ".join(
                f"{name}: {one.comment}" for name, one in list(self.guesses.items())[:5]
            )
            raise UserError(
                f"no column is left to learn from. {reasons} To keep one, write a schema"
            )
        return Schema.parse(parse_yaml(self.text(""), "the draft"), "the draft")

    def text(self, title: str) -> str:
        lines = [f"# {title} Check each guess; docs/schema.md has every key."]
        lines += [_line(key, value) for key, value in self.outline.keys.items()]
        if self.missing:
            lines.append(_line("missing", self.missing, "In every column."))
        if self.decimal:
            meaning = "a thousands" if self.decimal == "." else "the decimal"
            lines.append(_line("decimal", self.decimal, f"A comma is taken for {meaning} sign."))
        if self.bad_rows:
            comment = f"So many rows are set aside; one is {self.first_bad}"
            lines.append(_line("max_bad_rows", self.bad_rows, comment))
        if self.label_rule:
            lines += [f"label:  # {self.label_comment}", _line("  column", self.outline.label)]
            lines += [_line(f"  {key}", value) for key, value in self.label_rule.items()]
        else:
            lines.append(_line("label", self.outline.label, self.label_comment))
        lines += [*self._roles(), "features:"]
        for name, guess in self.guesses.items():
            lines.append(
                _line(
                    f"  - {guess.kind}" if guess.kind else "  # - categorical", name, guess.comment
                )
            )
            lines += [
                _line(f"    {key}", value) for key, value in guess.options.items() if guess.kind
            ]
        return "\n".join(lines) + "\n"

    def _roles(self) -> Iterator[str]:
        for key in [name for name, guess in self.guesses.items() if guess.role == "key"][:1]:
            yield _line("key", key, "Carried through to scores.")
        tokens = [name for name, guess in self.guesses.items() if guess.kind == "categorical"]
        groups = [
            n for kinds in (names.USERS, names.VISITS) for n in tokens if names.is_one_of(n, kinds)
        ]
        for group in groups[:1]:
            yield _line("group", group, "For the per-group AUC.")
        stamps = [name for name, guess in self.guesses.items() if guess.role == "time"]
        stamps = self._likeliest_times(stamps)
        for name in stamps[:1]:
            guess, blank = self.guesses[name], self.blanks[name]
            if blank > MOST_UNTIMED or not names.is_event_time(name):
                why = (
                    f"{blank:.0%} of rows lack it"
                    if blank > MOST_UNTIMED
                    else "it may not be the event's"
                )
                yield _line("# time", name, f"Not used, since {why}; so the split is random.")
            else:
                comment = "Tests on the latest rows." + " Rows without a time train." * (blank > 0)
                yield _line(
                    "time", name if guess.kind else {"column": name} | guess.options, comment
                )

    def _likeliest_times(self, stamps: list[str]) -> list[str]:
        """An event's time spans less than a user's or an item's dates do, in finer steps."""

        def flaws(name: str) -> tuple[bool, bool, bool]:
            constant = self.guesses[name].times[1] < 2
            return not names.is_event_time(name), self.blanks[name] > MOST_UNTIMED, constant

        best = [name for name in stamps if flaws(name) == min(map(flaws, stamps))]
        shortest = min((self.guesses[name].times[0] for name in best), default=0)
        brief = [name for name in best if self.guesses[name].times[0] <= 2 * (shortest + DAY)]
        return sorted(brief, key=lambda name: -self.guesses[name].times[1])


def _line(key: str, value: Any, comment: str = "") -> str:
    printable = "".join(sign if sign.isprintable() else " " for sign in comment)
    return f"{key}: {_quoted(value)}" + (f"  # {printable}" if comment else "")


def _quoted(value: Any) -> str:
    """YAML that keeps a name as text. JSON is YAML, and plain words need no quotes."""
    if isinstance(value, list):
        return f"[{', '.join(map(_quoted, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {_quoted(one)}' for key, one in value.items())}}}"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, str) and re.fullmatch(r"[A-Za-z_]\w*", value) and value.lower() != "null":
        return value
    written = json.dumps(value, ensure_ascii=False)
    return "".join(sign if sign.isprintable() else f"\\U{ord(sign):08x}" for sign in written)
