"""How a store's days are prepared and trained: what it remembers, under what is given now."""

import dataclasses
import json
import os
from typing import Any, Self

from beamctr.settings import divide
from beamctr.store.folder import Store, policy_of
from beamctr.store.policy import Policy
from pipeline.fit.earlier import Earlier, resolve
from schemas.errors import UserError
from schemas.format.document import fingerprint
from schemas.format.manifest import Manifest
from schemas.schema import Schema
from schemas.settings import read_config
from trainer.config import Config, merge

EVERY_TIME = {"batch_size", "xla", "checkpoint_rows"}  # A warm start does not inherit these.


@dataclasses.dataclass(frozen=True)
class Recipe:
    settings: dict[str, Any]
    policy: Policy
    schema: Schema
    preparing: dict[str, Any]
    training: dict[str, Any]

    @classmethod
    def make(cls, store: Store, given: dict[str, Any], first_input: str) -> Self:
        """Finds mistakes in the settings, so that none is blamed on a day's files."""
        given = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in given.items()}
        configured = dict(read_config(given.pop("config", None)))
        configured |= configured.pop("data", None) or {}
        settings = merge(merge(store.ledger.settings, configured), given)
        preparing, training = divide(
            {k: settings[k] for k in settings.keys() - Policy.model_fields}
        )
        if callable(training.get("model")):
            raise UserError("a store takes one of the named models")
        Config.check(training, "settings")
        if "max_rows" in preparing or preparing.get("split") == "none":
            raise UserError("an update reads each file whole, and holds some of its rows out")
        if not store.ledger.versions and "schema" not in preparing:
            raise UserError("a new store needs --schema; `beamctr infer` drafts one")
        folders = [store.data(version.run) for version in store.recent()[:1]]
        earlier = next((Earlier(one, Manifest.load(one), True) for one in folders), None)
        schema = resolve(preparing, earlier)[1].schema.located(first_input)
        if earlier:  # A warm start has these from its parent, and adapts them to one more day.
            first = {k: v for k, v in store.ledger.first_settings.items() if k not in EVERY_TIME}
            training = _changes(training, first)
        # Counts and histories are served in order of time. Otherwise the newest rows should train.
        preparing.setdefault("split", "time" if schema.time and schema.remembers else "random")
        return cls(
            json.loads(json.dumps(settings)), policy_of(settings), schema, preparing, training
        )

    @property
    def job(self) -> str:
        return fingerprint(self.remembered, self.schema.to_dict())

    @property
    def remembered(self) -> dict[str, Any]:
        """The schema is in each prepared day, so its file may go."""
        return {key: value for key, value in self.settings.items() if key != "schema"}


def _changes(settings: dict[str, Any], first: dict[str, Any]) -> dict[str, Any]:
    """The settings that differ from the `first` ones. Flags give numbers as text."""
    changed = {
        key: _changes(value, first[key])
        if isinstance(value, dict) and isinstance(first.get(key), dict)
        else value
        for key, value in json.loads(json.dumps(settings)).items()
        if key not in first or str(value) != str(first[key])
    }
    return {key: value for key, value in changed.items() if value != {}}
