"""One try at a new version: prepare, train, check, and then publish or refuse."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import beamctr
from beamctr.store import arrivals
from beamctr.store.admission import Admission, CopiesError, TooFewRowsError
from beamctr.store.folder import Store
from beamctr.store.outcome import Update
from beamctr.store.recipe import Recipe
from schemas.errors import StorageError, UserError
from schemas.files import storage
from schemas.format.ledger import LogFile, Refusal, Version
from schemas.format.manifest import Manifest
from schemas.format.run import Run
from schemas.past import seconds

Files = tuple[LogFile, ...]


class Options(NamedTuple):
    retry: bool
    force: bool
    progress: bool
    beam_flags: Sequence[str]


class Attempt:
    """For the store's pending update. It notes what happens in `done`."""

    def __init__(self, store: Store, recipe: Recipe, options: Options, done: Update) -> None:
        assert store.ledger.pending
        self._store, self._recipe, self._options, self._done = store, recipe, options, done
        self._files, self._clock = store.ledger.pending.files, store.ledger.pending.clock
        self._number, self._live = store.ledger.next_number, next(store.ledger.lineage(), None)
        self._admission = Admission(store.ledger, self._files, options.retry, options.force)

    def run(self) -> Files:
        """Ends the update. Returns any of its files that should go on without the others."""
        try:
            manifest = self._prepare()
        except CopiesError as error:
            return self._without(error.counted, error.held)
        except UserError as error:
            if not self._live or isinstance(error, StorageError):
                raise
            if isinstance(error, TooFewRowsError):
                return self._wait(self._files, f"waits for more: {error}")
            if not (blamed := self._admission.blamed(error)):
                raise  # A side table or the runner is at fault, and the files can be tried again.
            return self._refuse((blamed,), str(error))
        if reason := self._train(manifest):
            return self._refuse(self._files, reason)
        return self._publish(manifest)

    def _prepare(self) -> Manifest:
        from pipeline.fit.living import Living  # Beam and TensorFlow take seconds to load.
        from pipeline.runners.engine import Engine

        store, recipe = self._store, self._recipe
        manifest = beamctr.prepare(
            [file.path for file in self._files],
            store.data(self._number),
            extend=store.data(self._live.run) if self._live else None,
            overwrite="if changed",
            engine=Engine(self._options.beam_flags, self._options.progress),
            living=Living(seconds(recipe.policy.forget_after), self._clock, self._admission),
            **recipe.preparing,
        )
        self._admission.tables = list(manifest.tables)
        return manifest

    def _train(self, manifest: Manifest) -> str:
        """Returns why the new model may not be published, if there is a reason."""
        from beamctr.store import gate
        from trainer.data import Data
        from trainer.heads.head import require_learnable
        from trainer.training.loop import DivergedError

        store, done, folder = self._store, self._done, self._store.run(self._number)
        live, data = store.run(self._live.run) if self._live else None, store.data(self._number)
        done.notes += manifest.notes
        try:
            require_learnable(manifest, "the new files")
        except UserError as error:
            if not live:
                raise
            return str(error)
        finished = storage.is_file(f"{folder}/{Run.FILE}")
        if not finished or Run.load(folder).data(folder).data_id != manifest.data_id:
            options: dict[str, Any] = {
                "warm_start": live,
                "overwrite": True,
                "progress": self._options.progress,
            }
            try:
                beamctr.train(data, folder, **options, **self._recipe.training)
            except DivergedError as error:
                if not live or self._options.force:
                    raise
                return str(error)
        done.run = Run.load(folder)
        if not live:
            return ""
        days = [data, *(store.data(version.run) for version in store.recent())]
        there = itertools.takewhile(lambda day: storage.is_file(f"{day}/{Manifest.FILE}"), days)
        checks = gate.checks(live, folder, [*map(Data.open, there)], self._recipe.policy.tolerance)
        done.checks = list(map(str, checks))
        failed = [str(check) for check in checks if not (check.passed or self._options.force)]
        return f"the new model is worse: {'; '.join(failed)}" if failed else ""

    def _publish(self, manifest: Manifest) -> Files:
        if changed := self._changed():
            return self._wait(changed, "is being written")
        ledger, settings = self._store.ledger, self._recipe.remembered
        version = Version(
            number=self._number,
            run=self._number,
            parent=len(ledger.versions) or None,
            files=self._files,
            tables=manifest.tables,
            held_out_rows=manifest.rows["valid"],
        )
        first = ledger.first_settings if self._live else settings
        self._store.commit(
            versions=(*ledger.versions, version), settings=settings, first_settings=first
        )
        self._done.version = version.number
        self._done.files += [file.path for file in self._files]
        return ()

    def _refuse(self, files: Files, reason: str) -> Files:
        if changed := self._changed():
            return self._wait(changed, "is being written")
        tables = tuple(table for file in files for table in self._admission.tables_of(file))
        self._done.refusals.append(refusal := Refusal(files=files, reason=reason, tables=tables))
        self._store.commit(refusals=(*self._store.ledger.refusals, refusal))
        return self._others(files)

    def _wait(self, files: Files, reason: str) -> Files:
        self._done.waiting |= {file.path: reason for file in files}
        self._done.run, self._done.checks = None, []
        self._store.commit()
        return self._others(files)

    def _without(self, counted: list[LogFile], held: list[LogFile]) -> Files:
        ledger = self._store.ledger
        again = [Refusal(files=held, reason="is a copy of a held file")] if held else []
        self._done.copies += [file.path for file in counted]
        self._done.held += [file.path for file in held]
        copies = tuple(dict.fromkeys([*ledger.copies, *counted]))
        self._store.commit(copies=copies, refusals=(*ledger.refusals, *again))
        return self._others((*counted, *held))

    def _changed(self) -> Files:
        same = set(arrivals.whole([arrivals.as_found(file) for file in self._files], 0))
        return tuple(file for file in self._files if arrivals.as_found(file) not in same)

    def _others(self, files: Files) -> Files:
        return tuple(file for file in self._files if file not in files)
