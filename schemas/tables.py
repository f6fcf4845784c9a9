"""How a table's files are written, and the side tables that a schema joins to its log."""

import codecs
from typing import Any, Literal, Self

import pydantic
from pydantic import Field

from schemas.features import Names
from schemas.validation import Settings


class Spelling(Settings):
    """What a file may not show by itself."""

    columns: Names = ()
    separator: str | None = Field(None, pattern=r"^[^\x00\r\n]{1,8}$")
    header: bool | None = None
    quoted: bool = True
    decimal: Literal[".", ","] | None = None
    encoding: str = "utf-8"

    @pydantic.field_validator("separator")
    @classmethod
    def _typed_tab(cls, separator: str | None) -> str | None:
        """YAML reads an escape only inside double quotes."""
        return "\t" if separator in ("\\t", "tab") else separator

    @pydantic.field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            return codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"unknown encoding {name!r}") from None

    @pydantic.model_validator(mode="after")
    def _check_header(self) -> Self:
        if self.header is False and not self.columns:
            raise ValueError("columns: a file without a header needs its columns listed")
        return self


class Join(Spelling):
    """`by` maps each key column of the log to its name in the table.

    `provides` lists the columns that come from the table. Preparing fills it in.
    """

    table: str = Field(min_length=1)
    by: dict[str, str] = Field(min_length=1)
    provides: Names = ()

    @pydantic.field_validator("by", mode="before")
    @classmethod
    def _same_names(cls, by: Any) -> Any:
        names = [by] if isinstance(by, str) else by
        plain = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
        return {name: name for name in names} if plain else by
