"""The stages of `prepare` in their order: read, join, split, count, fit, write."""

import dataclasses
import fnmatch
import functools
import importlib
import json
import threading
from collections.abc import Callable
from typing import Any

from pipeline import summary
from pipeline.columns.wanted import Wanted
from pipeline.encode import drift
from pipeline.enrich.job import Enrichment
from pipeline.fit.counting import Counting
from pipeline.fit.earlier import Earlier
from pipeline.fit.living import Census, Living
from pipeline.inputs import sources
from pipeline.inputs.sources import Source
from pipeline.read import deciding
from pipeline.read.blocks import Reader
from pipeline.read.chunk import Chunk, chunk_rows
from pipeline.read.job import Staged, Staging
from pipeline.runners.engine import Engine
from pipeline.runners.scratch import Scratch
from pipeline.split.assign import percents
from pipeline.split.job import plan
from schemas.errors import UserError
from schemas.files import storage
from schemas.format.formats import UNDECIDED, Formats
from schemas.format.id_map import ORIGINS, RENEWED
from schemas.format.layout import Layout
from schemas.format.manifest import (
    METADATA,
    SPLITS,
    STATE,
    TRANSFORM,
    LeftOut,
    Manifest,
    Totals,
    checksums,
)
from schemas.schema import Schema
from schemas.settings import DataSettings
from schemas.terminal import quiet

REJECTED = "rejected.jsonl"
FITTED = (f"{TRANSFORM}/*", f"{METADATA}/*", ORIGINS, RENEWED, f"{STATE}/*")
LARGE_INPUT = 50 << 20  # Bytes that take long enough to read for TensorFlow to load meanwhile.
FEWEST_CHUNK_ROWS = 20_000


@dataclasses.dataclass(frozen=True)
class Preparation:
    """Fills the `draft` folder."""

    settings: DataSettings
    schema: Schema
    tables: list[list[Source]]  # The files of each join.
    earlier: Earlier | None
    living: Living | None
    engine: Engine
    scratch: Scratch
    draft: str

    def run(
        self, files: list[Source], left_out: list[LeftOut], job: str, inputs: list[str]
    ) -> Manifest:
        settings, engine, scratch = self.settings, self.engine, self.scratch
        living, before = self.living, self.earlier and self.earlier.manifest
        ends = percents(settings.split or "none", {s.split for s in files if s.split})
        if living:  # The first day's held-out rows also choose its settings.
            ends = (95,) if before else (90,)
        by_time = bool(settings.split == "time" and self.schema.time and ends)
        loading = threading.Thread(target=_load_later_stages)
        if sum(source.file.size for source in files) > LARGE_INPUT and not settings.max_rows:
            loading.start()
        sides, formats = self._read_tables()
        staged, formats = self._read(files, by_time or bool(living), formats)
        chunks = [chunk for chunk in staged.chunks if chunk.rows]
        census = self._census(living, staged) if living else None
        settings = settings.for_rows(sum(chunk.rows for chunk in chunks))
        layout = Layout(self.schema, settings)
        transform = functools.partial(_open_transform, self.draft, layout, formats)
        stored = (self.earlier.folder, self.earlier.manifest) if self.earlier else None
        enrichment = Enrichment(layout, engine, scratch, transform, stored, self.draft)
        chunks = enrichment.join(chunks, [side.chunks for side in sides])
        splitter, chunks = plan(settings, self.schema, ends, chunks, by_time, engine, scratch)
        enrichment.take_in(chunks, splitter, staged.tables, census)
        chunks = enrichment.count(chunks)

        # TensorFlow takes seconds to import, so a mistake in the input is reported before this.
        loading.join() if loading.ident else _load_later_stages()
        from pipeline.fit.job import fit
        from pipeline.write.job import Encoding

        main = [chunk for chunk in chunks if chunk.split is None]
        counting = Counting(layout, splitter, main, scratch, engine, census)
        fitted = fit(counting, engine, self.earlier, formats, self.draft)
        encoding = Encoding(
            layout, formats, splitter, scratch, self.draft, fitted.ranges, fitted.first_added
        )
        written, shared_keys = encoding.run(engine, enrichment.remember(chunks))

        parts = {name: [one[name] for one in written if name in one] for name in SPLITS}
        rows = {name: sum(part["shard"]["rows"] for part in parts[name]) for name in SPLITS}
        if not rows["train"]:
            raise UserError(f"no training rows are left of {splitter.rows}; try --split none")
        drafted, changed = storage.names(self.draft), living or fitted.first_added
        rates = {name: drift.combine(p["tallies"] for p in parts[name]) for name in SPLITS}
        totals = {name: Totals.sum([part["totals"] for part in parts[name]]) for name in SPLITS}
        plain = sources.without_queries([*files, *(one for some in self.tables for one in some)])
        read = [staged, *sides]

        def renamed(entries: list[Any]) -> list[Any]:
            return [one.model_copy(update={"name": plain(one.name)}) for one in entries]

        described = {
            "rows": rows
            | {"rejected": self._set_aside([c for one in read for c in one.chunks], plain)},
            "thinned_rows": sum(chunk.rows for chunk in chunks) - sum(rows.values()),
            "totals": totals,
            "scales": before.scales if before else totals["train"].labels,
            "shards": {name: [part["shard"] for part in parts[name]] for name in SPLITS},
            "fields": [dataclasses.asdict(field) for field in layout.fields],
            "numbers": [number.name for number in layout.numbers],
            "table_rows": fitted.table_rows,
            "vocabulary_sizes": fitted.vocabulary_sizes,
            "rates": rates,
            "data_id": job,
            "transform_id": before.transform_id if before and not changed else job,
            "ancestors": (*before.ancestors, before.transform_id) if before and not living else (),
            "renews": before.transform_id if before and living else None,
            "census": counting.census_files(),
            "inputs": [plain(path) for path in inputs],
            "settings": settings,
            "schema": self.schema.with_joins([{"table": plain(j.table)} for j in self.schema.join]),
            "formats": formats,
            "ranges": fitted.ranges,
            "tables": renamed(staged.tables),
            "left_out": renamed([*left_out, *(file for one in read for file in one.left_out)]),
            "notes": _notes(shared_keys, sum(chunk.untimed for chunk in main))
            + enrichment.notes(plain)
            + drift.mostly_new(rates),
            "state": {name: one.state for name, one in enrichment.added.items()},
            "span": enrichment.span,
            "unmatched": enrichment.unmatched,
            "checksums": checksums(
                self.draft, (n for p in FITTED for n in fnmatch.filter(drafted, p))
            ),
        }
        return Manifest.model_validate(described)

    def _census(self, living: Living, staged: Staged) -> Census:
        living.admit(staged.tables)
        parts = (
            [
                part.model_copy(update={"path": f"{self.earlier.folder}/{part.path}"})
                for part in self.earlier.manifest.census
            ]
            if self.earlier
            else []
        )
        return Census(living.now(staged.chunks), living.forget_after, parts, self.draft)

    def _read_tables(self) -> tuple[list[Staged], Formats]:
        formats, sides = self.earlier.manifest.formats if self.earlier else UNDECIDED, []
        for at, (join, files) in enumerate(zip(self.schema.join, self.tables, strict=True)):
            wanted = Wanted.of_table(self.schema, join, formats=formats)
            formats = deciding.formats(wanted, files, not self.earlier)
            rows = chunk_rows(Layout(self.schema, self.settings))
            reader = Reader(dataclasses.replace(wanted, formats=formats), rows)
            allowed = self.settings.max_bad_rows or 0
            staged = Staging(reader, self.scratch, allowed, stage=f"table{at or ''}").run(
                self.engine, files
            )
            if not any(chunk.rows for chunk in staged.chunks):
                raise UserError(f"the side table {join.table} has no rows")
            sides.append(staged)
        return sides, formats

    def _read(self, files: list[Source], by_time: bool, formats: Formats) -> tuple[Staged, Formats]:
        settings, wanted = self.settings, Wanted(self.schema, True, formats, by_time)
        main = [source for source in files if not source.split]
        formats = deciding.formats(wanted, main, not self.earlier, settings.max_rows)
        rows = min(
            chunk_rows(Layout(self.schema, settings)),
            max(settings.max_rows or 2**62, FEWEST_CHUNK_ROWS),
        )
        reader = Reader(dataclasses.replace(wanted, formats=formats), rows)
        staging = Staging(reader, self.scratch, settings.max_bad_rows or 0, settings.max_rows)
        staged = staging.run(self.engine, files)
        for name in dict.fromkeys(source.split for source in files):
            chunks = [chunk for chunk in staged.chunks if chunk.split == name]
            if not any(chunk.rows for chunk in chunks):
                first = next(source.file.path for source in files if source.split == name)
                bad = [str(row) for chunk in chunks[:1] for row in chunk.bad_rows(self.scratch)[:1]]
                causes = (
                    "; ".join([*summary.reasons(staged.left_out), *bad]) or f"{first} holds none"
                )
                raise UserError(f"found no {name or 'training'} rows: {causes}")
        return staged, formats.model_copy(update={"decimal": formats.decimal or staged.decimal})

    def _set_aside(self, chunks: list[Chunk], plain: Callable[[str], str]) -> int:
        if rejected := sum(chunk.bad for chunk in chunks):
            with storage.writing(f"{self.draft}/{REJECTED}") as path, open(path, "w") as file:
                for row in (row for chunk in chunks for row in chunk.bad_rows(self.scratch)):
                    file.write(json.dumps(row._replace(file=plain(row.file)).report()) + "\n")
        return rejected


def _notes(shared_keys: int, untimed: int) -> list[str]:
    counts = {
        "validation or test rows have a training row's key, which flatters metrics": shared_keys,
        "rows have no time, and count as the earliest": untimed,
    }
    return [f"{count:,} {text}" for text, count in counts.items() if count]


def _open_transform(folder: str, layout: Layout, formats: Formats) -> Any:
    from schemas.graph.transform import open_transform

    return open_transform(folder, layout, formats)


def _load_later_stages() -> None:
    quiet.load_tensorflow()
    # tf.Transform would set this for good, and so turn the caller's tf.keras into Keras 2.
    with quiet.environment(TF_USE_LEGACY_KERAS="1"):
        importlib.import_module("pipeline.fit.job")
