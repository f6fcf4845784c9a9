"""What the pipeline's commands print about the rows that they went through."""

import statistics
from collections.abc import Sequence
from typing import Any

from pipeline.inputs.left_out import DOCUMENT, HIDDEN
from schemas.format.manifest import SPLITS, LeftOut, Manifest, Rates
from schemas.terminal.tables import percent, table

NOTABLE_CHANGE = 0.2
MOST_SHOWN = 10


def prepared(manifest: Manifest) -> str:
    """Each split's rows, and what became of the others."""
    schema, labels = manifest.log_schema, manifest.log_schema.labels
    plain = schema.only_label and schema.label.binary
    titles = (
        ["click rate"] if plain else [f"mean {name}" for name in schema.named_labels or ["label"]]
    )
    splits: list[list[Any]] = [["split", "rows", *titles, "OOV rate"]]
    for split in SPLITS:
        if rows := manifest.rows[split]:
            oov = [rate.oov for rate in manifest.rates[split].values() if rate.oov is not None]
            totals = manifest.totals[split]
            means = [percent(totals.clicks / rows, 2)]
            if not plain:
                pairs = zip(labels.values(), totals.labels, strict=True)
                means = [percent(m.mean, 2) if one.binary else f"{m.mean:.4g}" for one, m in pairs]
            splits.append([split, rows, *means, percent(statistics.mean(oov) if oov else None)])
    lines = [table(splits), f"vocabulary: {sum(manifest.vocabulary_sizes.values()):,} tokens"]
    if manifest.thinned_rows:
        lines.append(f"thinned: {manifest.thinned_rows:,} training negatives left out")
    if manifest.rows["rejected"]:
        lines.append(f"rejected: {manifest.rows['rejected']:,} rows, listed in rejected.jsonl")
    notes = (f"note: {note}" for note in manifest.notes)
    return "\n".join([*lines, *left_out(manifest.left_out), *notes])


def left_out(files: Sequence[LeftOut]) -> list[str]:
    """A line for each file that was not read. Hidden ones, which may be many, come last."""
    ordered = sorted(files, key=lambda file: file.reason == HIDDEN)
    shown = max(MOST_SHOWN, sum(file.reason != HIDDEN for file in files))
    lines = [f"left out: {file.name} {file.reason}" for file in ordered[:shown]]
    return lines + [f"left out: {len(files) - shown:,} more hidden files"] * (len(files) > shown)


def reasons(files: Sequence[LeftOut]) -> list[str]:
    """Why the likeliest files were not read, for a job that has found no rows."""
    ordered = sorted(files, key=lambda file: file.reason in (HIDDEN, DOCUMENT))
    return [f"{file.name} {file.reason}" for file in ordered[:3]]


def drift(now: dict[str, Rates], training: dict[str, Rates]) -> str:
    """Each column's rates beside training's. Tokens just added count as OOV."""
    rows = [["column", "missing", "in training", "OOV", "in training", "out of range", ""]]
    for name, rate in now.items():
        before, oov = training[name], None if rate.oov is None else rate.oov + rate.added
        moved = max(abs(rate.missing - before.missing), abs((oov or 0) - (before.oov or 0)))
        moved = max(moved, rate.outside or 0)
        shares = map(percent, [rate.missing, before.missing, oov, before.oov, rate.outside])
        rows.append([name, *shares, "<- changed" if moved > NOTABLE_CHANGE else ""])
    return table(rows)
