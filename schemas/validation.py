"""Frozen, validated settings read from YAML, with mistakes that name their key."""

import re
import reprlib
from collections.abc import Mapping
from typing import Annotated, Any, Self

import pydantic

from schemas.errors import UserError, unknown

NULLS = ("null", "~", "")

type OneOrMore[T] = Annotated[
    tuple[T, ...],
    pydantic.BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
]
"""A list that may be written as its only item."""


class Settings(pydantic.BaseModel):
    """A group of settings, checked on construction and never changed."""

    model_config = pydantic.ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        keys = {field.alias or name: field for name, field in cls.model_fields.items()}
        for key in given:
            if key not in keys:
                raise ValueError(unknown("key", str(key), keys))
        return {
            key: None if keys[key].default is None and value in NULLS else value
            for key, value in given.items()
        }

    @classmethod
    def parse(cls, given: Any, source: str) -> Self:
        """Validates `given`, blaming `source` and the key for a mistake."""
        try:
            return cls.model_validate(given)
        except pydantic.ValidationError as error:
            raise UserError(f"{source}: {_explain(error.errors(include_url=False)[0])}") from None

    def to_dict(self) -> dict[str, Any]:
        """The plain values that `parse` accepts."""
        return self.model_dump(mode="json", by_alias=True)


def _explain(error: Any) -> str:
    path = "".join(f"[{at}]" if isinstance(at, int) else f".{at}" for at in error["loc"])
    if error["type"] == "value_error":
        problem = str(error["ctx"]["error"])
    elif error["type"] == "literal_error":
        choices = re.findall(r"'(.*?)'", error["ctx"]["expected"])
        problem = unknown("value", str(error["input"]), choices)
    elif error["type"] == "missing":
        problem = "this key is required"
    elif error["type"] == "model_type":
        problem = f"expected keys and values, got {reprlib.repr(error['input'])}"
    else:
        problem = f"{error['msg']}, got {reprlib.repr(error['input'])}"
    return f"{path.lstrip('.')}: {problem}" if path else problem
