"""Takes a log's new files into a store, and publishes the new model if it is no worse."""

import os
from collections.abc import Sequence
from typing import Any

from beamctr.store import arrivals
from beamctr.store.attempt import Attempt, Options
from beamctr.store.folder import Store
from beamctr.store.outcome import Update
from beamctr.store.recipe import Recipe
from pipeline.inputs.sources import Paths, as_list
from schemas.errors import StorageError, UserError
from schemas.format.ledger import LogFile, Pending, Refusal
from schemas.terminal import quiet

CHANGED = (
    "has changed since version {} took it in. Give new rows a file of their own, or pass --retry "
    "if it holds none of the old ones"
)


@quiet.quietly()
def update(
    logs: Paths,
    store: str | os.PathLike[str],
    *,
    retry: bool = False,
    force: bool = False,
    progress: bool = False,
    beam_flags: Sequence[str] = (),
    **settings: Any,
) -> Update:
    """Trains on from the live version, with the files that the store has not seen.

    `settings` are `config` and the keys of `Policy`, `DataSettings` and `Config`. `retry` takes the
    held files again, and `force` publishes whatever the checks say.
    """
    patterns, done = as_list(logs), Update()
    with Store.open(store) as opened:
        ledger = opened.ledger
        recipe = Recipe.make(opened, settings, patterns[0] if patterns else opened.folder)
        files = arrivals.listed(patterns, recipe.schema)
        if not files and not ledger.versions:
            raise UserError(f"no file matches {', '.join(patterns)}")
        if not files:
            done.notes.append(f"no file matches {', '.join(patterns)}")
        found = arrivals.sort(files, ledger, recipe.policy.settle_seconds, retry or force)
        done.held, done.waiting = found.held, dict.fromkeys(found.unfinished, "is being written")
        done.copies = [file.path for file in found.copies if file.path not in found.held]
        done.refusals = [
            Refusal(files=(file,), reason=f"{file.path} {CHANGED.format(version)}")
            for file, version in found.changed.items()
        ]
        if found.copies or found.changed:
            copies, refusals = (*ledger.copies, *found.copies), (*ledger.refusals, *done.refusals)
            opened.commit(copies=copies, refusals=refusals, pending=ledger.pending)
        if found.new:
            _take(
                opened,
                recipe,
                found.new,
                Options(retry or force, force, progress, beam_flags),
                done,
            )
    return done


def _take(store: Store, recipe: Recipe, new: list[LogFile], options: Options, done: Update) -> None:
    begun = store.ledger.pending
    # A killed update keeps its files, so that those that have come since do not change its result.
    resumed = begun and begun.job == recipe.job and set(begun.files) <= set(new)
    if begun and not resumed:
        store.commit()
    files = begun.files if begun and resumed else tuple(new)
    later = [file for file in new if file not in files]
    try:
        while files:
            pending = store.ledger.pending or Pending(
                files=files, clock=arrivals.clock(files), job=recipe.job
            )
            store.commit(pending=pending)
            files = Attempt(store, recipe, options, done).run()
    except UserError as error:
        if not isinstance(error, StorageError):  # Its work would be of no use to the next call.
            store.commit()
        raise
    if later:
        _take(store, Recipe.make(store, recipe.settings, new[0].path), later, options, done)
