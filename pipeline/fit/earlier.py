"""An earlier prepared folder, whose transform --reuse and --extend encode a new log with."""

import dataclasses
import os
from typing import Any

from schemas.errors import UserError
from schemas.files import storage
from schemas.format.layout import Layout
from schemas.format.manifest import Manifest
from schemas.schema import FLAG_DEFAULTS
from schemas.settings import DataSettings

FITTED_SETTINGS = ("schema", "min_count", "max_vocabulary", "oov_buckets", "numbers")


@dataclasses.dataclass(frozen=True)
class Earlier:
    """A prepared folder whose transform a new log is encoded with."""

    folder: str
    manifest: Manifest
    extend: bool


def open_earlier(reuse: Any, extend: Any, output: str) -> Earlier | None:
    if reuse and extend:
        raise UserError("give either --reuse or --extend")
    if not (reuse or extend):
        return None
    if storage.identity(storage.absolute(reuse or extend)) == storage.identity(output):
        raise UserError("--reuse and --extend read an earlier folder, so --output must be another")
    folder = Manifest.locate(reuse or extend)
    manifest = Manifest.load(folder)
    manifest.verify(folder)
    return Earlier(folder, manifest, bool(extend))


def resolve(given: dict[str, Any], earlier: Earlier | None) -> tuple[DataSettings, Layout]:
    """The settings and layout. An earlier transform fixes everything that it was fitted with."""
    given = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in given.items()}
    settings = DataSettings.parse(given, "settings")
    if earlier:
        before, now = earlier.manifest.settings.to_dict(), settings.to_dict()
        free = {"schema", "min_count", "max_vocabulary"} if earlier.extend else {"schema"}
        for key in set(given) & set(FITTED_SETTINGS) - free:
            if now[key] != before[key]:
                raise UserError(
                    f"{earlier.folder} was fitted with {key} {before[key]}, which stays"
                )
        settings = DataSettings.parse({k: before[k] for k in FITTED_SETTINGS} | given, "settings")
        schema = earlier.manifest.reading_schema(given.get("schema"))
    else:
        schema = settings.load_schema()
    if settings.keep_negatives < 1 and not any(one.binary for one in schema.labels.values()):
        raise UserError("keep_negatives needs a binary label")
    from_schema = {
        key: getattr(schema, key) for key in FLAG_DEFAULTS if getattr(settings, key) is None
    }
    settings = settings.model_copy(update=from_schema)
    return settings, Layout(schema, settings)
