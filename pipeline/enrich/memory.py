"""An export's side tables, counts and histories, held in this process."""

import threading
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.columns.typed import NO_TIME
from pipeline.encode.graph_inputs import Columns, Lookup
from pipeline.enrich import state
from pipeline.enrich.addition import STORED, TESTING, Addition, Rows
from pipeline.enrich.cells import with_added
from pipeline.enrich.joins import UNMATCHED
from schemas.errors import UserError
from schemas.format.manifest import Manifest

GROWTH = 4  # An index of observed events is merged into the one before it, within this factor.


class Memory:
    """Each addition has an index of its stored events, and a few more of those observed since."""

    def __init__(self, folder: str, manifest: Manifest, lookup: Lookup) -> None:
        schema, self._lookup, self._span = manifest.log_schema, lookup, manifest.span
        self._joiners: list[Addition] = [*state.joiners(schema)]
        self._keepers: list[Addition] = [
            *state.counters(schema, manifest.span.priors),
            *state.historians(manifest.layout),
        ]
        self._indexes: dict[str, list[Any]] = {}
        for one in self._joiners + self._keepers:
            parts = [state.load(f"{folder}/{part.path}") for part in manifest.state[one.name]]
            self._indexes[one.name] = [one.index(pa.concat_tables(parts), lookup)]
        self._rewound, self._changing = False, threading.Lock()

    def add_to(self, columns: Columns, count: int) -> Columns:
        state.require_answerable(columns, self._span)
        return self._with(self._joiners + self._keepers, columns, count)

    def events(self, columns: Columns, count: int) -> dict[str, pa.Table]:
        """Labelled rows as each addition's events, for `observe`."""
        until = self._span.tested_from if self._rewound else self._span.until
        if until is not None and len(times := np.asarray(columns["time"])):
            if times.min() == NO_TIME:
                raise UserError(f"row {times.argmin()} has no time, which an event needs")
            if times.min() < until:
                raise UserError(
                    f"a row is from {state.written(times.min())}, and the stored state runs to "
                    f"{state.written(until)}, so it may have counted that row"
                )
        joined = self._with(self._joiners, columns, count)
        rows = Rows(joined, np.full(count, STORED, np.int8), labelled=True)
        return {one.name: one.ask(rows)[0] for one in self._keepers}

    def observe(self, events: dict[str, pa.Table]) -> None:
        """Takes in all the events or none, while other threads go on asking."""
        with self._changing:
            changed = {}
            for one in self._keepers:
                stored, *observed = self._indexes[one.name]
                new = events[one.name]
                while observed and len(observed[-1].events) <= GROWTH * len(new):
                    new = pa.concat_tables([observed.pop().events, new])
                changed[one.name] = [stored, *observed, one.index(new, self._lookup)]
            self._indexes = self._indexes | changed

    def rewind(self) -> None:
        """Forgets the test rows, and all that has been observed."""
        since, tested = self._span.since, self._span.tested_from
        if since is not None and tested is not None and tested < since:
            raise UserError(
                f"the test rows begin at {state.written(tested)}, and the stored state goes back "
                f"only to {state.written(since)}"
            )
        with self._changing:
            changed = {}
            for one in self._keepers:
                events = self._indexes[one.name][0].events
                kept = events.filter(np.asarray(events["lane"]) != TESTING)
                changed[one.name] = [one.index(kept, self._lookup)]
            self._indexes, self._rewound = self._indexes | changed, tested is not None

    def changes(self) -> tuple[bool, dict[str, pa.Table]]:
        """What `restore` needs to bring a fresh memory to this one's state."""
        with self._changing:
            observed = {
                one.name: pa.concat_tables(index.events for index in indexes)
                for one in self._keepers
                if (indexes := self._indexes[one.name][1:])
            }
            return self._rewound, observed

    def restore(self, rewound: bool, observed: dict[str, pa.Table]) -> None:
        if rewound:
            self.rewind()
        if observed:
            self.observe(observed)

    def take_over(self, earlier: "Memory") -> None:
        """Events up to the state's end may be in it already. Without a time, any of them may."""
        until, (_, observed) = self._span.until, earlier.changes()
        if observed and until is not None:
            self.observe(
                {n: one.filter(np.asarray(one["time"]) > until) for n, one in observed.items()}
            )

    def _with(self, additions: list[Addition], columns: Columns, count: int) -> Columns:
        indexes = self._indexes
        for one in additions:
            questions, places = one.ask(Rows.new(columns, count))
            added = one.spread(one.answer(indexes[one.name], questions), places)
            added.pop(UNMATCHED, None)
            columns = with_added(columns, added)
        return columns
