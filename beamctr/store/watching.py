"""Updates a store whenever files arrive."""

import math
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import Any, NoReturn

from beamctr.store import arrivals
from beamctr.store.folder import Store
from beamctr.store.recipe import Recipe
from pipeline.inputs.sources import as_list
from schemas.errors import StorageError, UserError
from schemas.files import storage
from schemas.terminal import progress
from schemas.terminal.progress import log

REFUSED = 3  # The exit status of an update that has refused some files.
POLL_SECONDS, RETRY_SECONDS = 2, 60


def watch(logs: Sequence[str], store: str, settings: dict[str, Any], flags: list[str]) -> NoReturn:
    """Runs `update` with the `flags`, each time in a new process, which frees all its memory."""
    patterns, folder = as_list(logs), storage.absolute(store)
    schema = Recipe.make(Store(folder), settings, patterns[0]).schema
    log.info("Watching %s", ", ".join(logs))
    tried, again = list[storage.File](), math.inf
    while True:
        try:
            unseen = arrivals.unseen(arrivals.listed(patterns, schema), Store(folder).ledger)
            ready = arrivals.whole(unseen, 0)
        except (
            UserError,
            OSError,
        ) as error:  # A store is away, or a file went while it was listed.
            log.error("error: %s", error)
            time.sleep(RETRY_SECONDS if isinstance(error, StorageError) else POLL_SECONDS)
            continue
        if ready and (ready != tried or time.monotonic() > again):
            command = [sys.executable, "-m", "beamctr", "update", *flags]
            status = subprocess.run(command, stderr=progress.terminal, check=False).returncode
            if status not in (0, REFUSED) and not Store(folder).ledger.versions:
                raise SystemExit(status if status > 0 else 1)
            tried, again = (
                ready,
                time.monotonic() + (math.inf if status in (0, REFUSED) else RETRY_SECONDS),
            )
        time.sleep(POLL_SECONDS)
