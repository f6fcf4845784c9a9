"""Makes an earlier version the live one."""

import os

from beamctr.store.folder import Store
from schemas.errors import UserError
from schemas.files import storage
from schemas.format.ledger import Ledger, Version
from schemas.format.run import Run, verified


def rollback(store: str | os.PathLike[str], to: int | None = None) -> Version:
    """Publishes the version `to`, or the live one's parent, again under the next number.

    A server follows the highest number. The files that this undoes are held, like refused ones.
    """
    Ledger.load(store)
    with Store.open(store) as opened:
        ledger, finished = opened.ledger, opened.just_published
        if finished and finished.run != finished.number and to is None:
            return finished  # This command was killed, and is being repeated.
        live = ledger.version(ledger.require_live(opened.folder).run)
        number = live.parent if to is None else to
        if number is None:
            raise UserError(f"the live model is that of version {live.number}, the first")
        kept = [
            one.number
            for one in ledger.versions
            if storage.is_file(f"{opened.run(one.run)}/{Run.FILE}")
        ]
        if number not in kept:
            raise UserError(
                f"the store has no version {number}; it has {', '.join(map(str, kept))}"
            )
        run = ledger.version(number).run
        if run == live.run:
            return ledger.versions[-1]
        verified(f"{opened.run(run)}/{Run.load(opened.run(run)).export}")
        version = Version(number=ledger.next_number, run=run, parent=number)
        opened.commit(versions=(*ledger.versions, version))
        return version
