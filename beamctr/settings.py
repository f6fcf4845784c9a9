"""The settings of a call that both prepares and trains."""

import os
from typing import Any

from schemas.settings import DataSettings


def divide(settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings of `prepare`, and those of `train`. Both take the seed."""
    keys = set(DataSettings().to_dict())
    if not isinstance(settings.get("numbers"), dict):  # Each has a setting of this name.
        keys.remove("numbers")
    preparing = {k: v for k, v in settings.items() if k in keys and v is not None}
    if isinstance(preparing.get("schema"), os.PathLike):
        preparing["schema"] = os.fspath(preparing["schema"])
    return preparing, {k: v for k, v in settings.items() if k not in keys - {"seed"}}
