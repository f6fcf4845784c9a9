"""Reads a list as pandas, NumPy, JSON or Spark writes it into a cell, like `['a', 'b']`."""

import json
import re

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_LIST = re.compile(rf"""\[(?>{_QUOTED}|[^][])*+\]""")
_NUMBERS = re.compile(r"\[(?:[\s\d.eE+-]|nan)*+\]")  # NumPy puts only spaces between them.
_ITEM = re.compile(rf"[\s,]*+(?:np\.\w+\(({_QUOTED}|[^)]*)\)|({_QUOTED})|([^,]+))")


def items(cell: str) -> list[str] | None:
    """The items as text, with "" for a null; or None if the cell is no such list."""
    if not _LIST.fullmatch(cell):
        return None
    if _NUMBERS.fullmatch(cell):
        return [_text(number.removesuffix(".")) for number in cell[1:-1].split()]
    return [_text("".join(groups).strip()) for groups in _ITEM.findall(cell[1:-1])]


def _text(item: str) -> str:
    if len(item) < 2 or item[0] not in "'\"" or item[-1] != item[0]:
        return "" if item in ("None", "null", "nan") else item
    if "\\" not in item:
        return item[1:-1]
    try:
        if item[0] == '"':
            return str(json.loads(item))
        return item[1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape")
    except ValueError:
        return item[1:-1]
