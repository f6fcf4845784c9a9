"""Compares runs on a raw labelled log, which each reads by its own schema."""

import dataclasses
import functools
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.columns.arrays import whole
from pipeline.encode.graph_inputs import floats
from pipeline.inputs.sources import Paths, as_list
from pipeline.runners.engine import Engine
from pipeline.scoring.labelled import score_labelled
from schemas.errors import UserError
from schemas.format.manifest import Manifest
from schemas.format.run import Run, find_export, verified
from schemas.terminal import quiet
from trainer.evaluation import segments
from trainer.heads import paired
from trainer.heads.head import head_of
from trainer.heads.metrics import Errors, Scores

COLUMNS = ["segment", "label", "metric", "run", "rows", "value", "difference", "low", "high"]


@dataclasses.dataclass
class _Entrant:
    name: str
    manifest: Manifest
    rows: pa.Table

    def labels(self, column: str) -> NDArray[np.float32]:
        return floats(self.rows["labels"])[:, _binary_first(self.manifest, column)]

    def scores(self, column: str, rows: segments.Mask, roles: dict[str, Any]) -> Scores | Errors:
        targets = {"label": floats(self.rows["labels"])} | roles
        own = {name: values[rows] for name, values in targets.items()}
        results = head_of(self.manifest).results(floats(self.rows["logits"])[rows], own, "test")
        return list(results.overall.values())[_binary_first(self.manifest, column)]


@quiet.quietly()
def compare(
    runs: Sequence[str | os.PathLike[str]],
    inputs: Paths,
    *,
    by: str | Sequence[str] = (),
    group: str | None = None,
    max_bad_rows: int = 0,
    progress: bool = False,
) -> pd.DataFrame:
    """Each run's metrics, with their difference from the first run's and its 95% interval.

    There is a row for each segment of the columns `by`, each shared label, metric and run. `group`
    and the sample weight are by default those of the first schema that has one. Any remarks are in
    the result's `attrs["notes"]`.
    """
    names = [str(run) for run in ([runs] if isinstance(runs, str | os.PathLike) else runs)]
    if not names or len(set(names)) < len(names):
        raise UserError("compare takes one or more runs, each once")
    exports = [find_export(Run.locate(name)) for name in names]
    manifests, by = list(map(verified, exports)), [by] if isinstance(by, str) else list(by)
    labels = _shared_labels(manifests)
    group = group or next(filter(None, (one.log_schema.group for one in manifests)), None)
    readers = {column: _reader_of(column, manifests) for column in [*by, *filter(None, [group])]}

    entrants, notes, engine = list[_Entrant](), list[str](), Engine(progress=progress)
    for at, (name, export, manifest) in enumerate(zip(names, exports, manifests, strict=True)):
        own = [column for column, reader in readers.items() if reader == at]
        rows, remarks = score_labelled(export, manifest, as_list(inputs), own, max_bad_rows, engine)
        entrants.append(_Entrant(name, manifest, rows))
        notes += [f"{name}: {remark}" for remark in remarks]
    _align(entrants, labels, bool(max_bad_rows))

    weighted = [one.rows["weight"] for one in entrants if "weight" in one.rows.column_names]
    roles = {"weight": np.asarray(weighted[0])} if weighted else {}
    if group:
        codes, values = _coded(entrants[readers[group]], group)
        roles["group"] = np.where(values[codes] == "", 0, codes.astype(np.int64) + 1)
    masks = {"all": np.ones(len(entrants[0].rows), bool)}
    for column in by:
        masks |= _segments(entrants[readers[column]], column)
    found = [
        [segment, label, *row]
        for segment, mask in masks.items()
        for label in labels
        for row in _measured({one.name: one.scores(label, mask, roles) for one in entrants})
    ]
    frame = pd.DataFrame(found, columns=COLUMNS)
    frame.attrs["notes"] = notes
    return frame


def _measured(scores: dict[str, Scores | Errors]) -> Iterator[list[Any]]:
    first = next(iter(scores.values()))
    if not first.weights.sum():
        return
    estimates = {name: paired.estimates(one) for name, one in scores.items()}
    for metric, base in next(iter(estimates.values())).items():
        for name, own in estimates.items():
            change = paired.difference(own[metric], base, first.groups)
            shown = [np.nan] * 3 if own[metric] is base else change
            yield [metric, name, len(first.labels), own[metric].value, *shown]


def _binary_first(manifest: Manifest, column: str) -> int:
    """The position of the label that a column gives."""
    labels = enumerate(manifest.log_schema.labels.values())
    return min((not one.binary, at) for at, one in labels if one.column == column)[1]


def _shared_labels(manifests: list[Manifest]) -> list[str]:
    def kinds(manifest: Manifest) -> list[tuple[str, bool]]:
        labels = list(manifest.log_schema.labels.values())
        columns = manifest.log_schema.label_columns
        return [(column, labels[_binary_first(manifest, column)].binary) for column in columns]

    shared = [one for one in kinds(manifests[0]) if all(one in kinds(m) for m in manifests)]
    if not shared:
        each = "; ".join(", ".join(one.log_schema.label_columns) for one in manifests)
        raise UserError(f"the runs share no label of one kind: they predict {each}")
    return [column for column, _ in shared]


def _reader_of(column: str, manifests: list[Manifest]) -> int:
    """The first run that has a column as a categorical feature, which a side table may give."""
    having = (
        at
        for at, one in enumerate(manifests)
        for f in one.layout.of_kind("token")
        if f.name == column
    )
    return next(having, 0)


def _align(entrants: list[_Entrant], labels: list[str], skipping: bool) -> None:
    """Leaves each run with the rows that all could read, and checks that they are the same rows."""
    if skipping:
        places = functools.reduce(np.intersect1d, (np.asarray(e.rows["place"]) for e in entrants))
        for one in entrants:
            one.rows = one.rows.filter(np.isin(one.rows["place"], places))
    first, *others = entrants
    for one in others:
        for label in labels:
            if not np.array_equal(one.labels(label), first.labels(label), equal_nan=True):
                raise UserError(
                    f"the schemas of {first.name} and {one.name} read {label!r} differently"
                )


def _coded(entrant: _Entrant, column: str) -> tuple[NDArray[np.int32], NDArray[Any]]:
    encoded = whole(entrant.rows[f"text/{column}"].cast(pa.large_string())).dictionary_encode()
    return encoded.indices.to_numpy(), encoded.dictionary.to_numpy(zero_copy_only=False)


def _segments(entrant: _Entrant, column: str) -> Iterator[tuple[str, segments.Mask]]:
    layout = entrant.manifest.layout
    for field in (field for field in layout.of_kind("token") if field.name == column):
        yield from segments.by_novelty(np.asarray(entrant.rows[f"ids/{column}"]), field, layout)
    yield from segments.by_value(column, *_coded(entrant, column))
