"""One try at a new version: prepare, train, check, and then publish or refuse."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import beamctr
from beamctr.store import arrivals
from beamctr.store.folder import Store
from beamctr.store.recipe import Recipe
from pipeline.fit.living import Living, RepeatedError, TooFewRowsError
from pipeline.runners.engine import Engine
from schemas.errors import StorageError, UserError
from schemas.files import storage
from schemas.format.ledger import LogFile, Pending, Refusal, Version
from schemas.format.manifest import Manifest
from schemas.format.run import Run
from schemas.past import seconds

if TYPE_CHECKING:
    from beamctr.store.updating import Update

Files = tuple[LogFile, ...]


class Attempt:
    """It notes what happens in `done`."""

    def __init__(
        self,
        store: Store,
        recipe: Recipe,
        done: "Update",
        force: bool,
        progress: bool,
        beam_flags: Sequence[str],
    ) -> None:
        self._store, self._recipe, self._done = store, recipe, done
        self._force, self._progress, self._engine = force, progress, Engine(beam_flags, progress)
        self._number, self._live = store.ledger.next_number, next(store.ledger.lineage(), None)

    def run(self, pending: Pending) -> Files:
        """Ends the pending update. Returns any of its files that should go on without the rest."""
        files, store = pending.files, self._store
        if self._live:  # Damage here is no fault of the new files.
            Manifest.load(store.data(self._live.run)).verify(store.data(self._live.run))
        try:
            manifest = self._prepare(pending)
        except RepeatedError as error:
            return self._without_copies(files, error)
        except StorageError:
            raise
        except UserError as error:
            if not self._live:
                raise
            if isinstance(error, TooFewRowsError):
                self._done.waiting |= {file.path: f"waits for more: {error}" for file in files}
                store.commit()
                return ()
            return self._decide(files, None, str(error))
        return self._decide(files, manifest, self._train(manifest))

    def _prepare(self, pending: Pending) -> Manifest:
        from trainer.heads.head import require_learnable

        store, recipe = self._store, self._recipe
        counted = frozenset(table for one in store.ledger.lineage() for table in one.tables)
        manifest = beamctr.prepare(
            [file.path for file in pending.files],
            store.data(self._number),
            extend=store.data(self._live.run) if self._live else None,
            overwrite="if changed",
            engine=self._engine,
            living=Living(seconds(recipe.policy.forget_after), pending.clock, counted),
            **recipe.preparing,
        )
        require_learnable(manifest, "the new files")
        return manifest

    def _train(self, manifest: Manifest) -> str:
        """Returns why the new model may not be published, if there is a reason."""
        from beamctr.store import gate
        from trainer.data import Data
        from trainer.training.loop import DivergedError

        store, done, folder = self._store, self._done, self._store.run(self._number)
        live, data = store.run(self._live.run) if self._live else None, store.data(self._number)
        done.notes += manifest.notes
        finished = storage.is_file(f"{folder}/{Run.FILE}")
        if not finished or Run.load(folder).data(folder).data_id != manifest.data_id:
            options: dict[str, Any] = {
                "warm_start": live,
                "overwrite": True,
                "progress": self._progress,
            }
            try:
                beamctr.train(data, folder, **options, **self._recipe.training)
            except DivergedError as error:
                if not live or self._force:
                    raise
                return str(error)
        done.run = Run.load(folder)
        if not live:
            return ""
        days = [data, *(store.data(version.run) for version in store.recent())]
        there = itertools.takewhile(lambda day: storage.is_file(f"{day}/{Manifest.FILE}"), days)
        checks = gate.checks(live, folder, [*map(Data.open, there)], self._recipe.policy.tolerance)
        done.checks = list(map(str, checks))
        failed = [str(check) for check in checks if not (check.passed or self._force)]
        return f"the new model is worse: {'; '.join(failed)}" if failed else ""

    def _decide(self, files: Files, manifest: Manifest | None, reason: str) -> Files:
        store, done = self._store, self._done
        same = arrivals.whole([arrivals.as_found(file) for file in files], 0)
        if len(same) < len(files):
            rest = tuple(file for file in files if arrivals.as_found(file) in same)
            done.waiting |= {file.path: "is being written" for file in files if file not in rest}
            done.run, done.checks = None, []
            store.commit()
            return rest
        if reason or not manifest:
            done.refusals.append(Refusal(files=files, reason=reason))
            store.commit(refusals=(*store.ledger.refusals, done.refusals[-1]))
            return ()
        version = Version(
            number=self._number,
            run=self._number,
            parent=len(store.ledger.versions) or None,
            files=files,
            tables=tuple(table.digest for table in manifest.tables),
        )
        store.commit(versions=(*store.ledger.versions, version), settings=self._recipe.remembered)
        done.version, done.files = version.number, done.files + [file.path for file in files]
        return ()

    def _without_copies(self, files: Files, error: RepeatedError) -> Files:
        """A counted file may come again in another form, as when logs are rotated and packed."""
        copies = tuple(file for file in files if error.covers(file.path))
        if not copies:
            return self._decide(files, None, str(error))
        self._done.copies += [file.path for file in copies]
        self._store.commit(copies=tuple(dict.fromkeys([*self._store.ledger.copies, *copies])))
        return tuple(file for file in files if file not in copies)
