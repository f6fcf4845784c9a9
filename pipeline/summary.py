"""What the pipeline's commands print about the rows that they went through."""

import statistics
from typing import Any

from schemas.format.manifest import SPLITS, Manifest, Rates
from schemas.terminal.tables import percent, table

NOTABLE_CHANGE = 0.2


def prepared(manifest: Manifest) -> str:
    """Each split's rows, and what became of the others."""
    splits: list[list[Any]] = [["split", "rows", "click rate", "OOV rate"]]
    for split in SPLITS:
        if rows := manifest.rows[split]:
            oov = [rate.oov for rate in manifest.rates[split].values() if rate.oov is not None]
            clicks = percent(manifest.totals[split].clicks / rows, 2)
            splits.append([split, rows, clicks, percent(statistics.mean(oov) if oov else None)])
    lines = [table(splits), f"vocabulary: {sum(manifest.vocabulary_sizes.values()):,} tokens"]
    if manifest.thinned_rows:
        lines.append(f"thinned: {manifest.thinned_rows:,} training negatives left out")
    if manifest.rows["rejected"]:
        lines.append(f"rejected: {manifest.rows['rejected']:,} rows, listed in rejected.jsonl")
    return "\n".join(lines)


def drift(now: dict[str, Rates], training: dict[str, Rates]) -> str:
    """Each column's rates beside training's. Tokens just added count as OOV."""
    rows = [["column", "missing", "in training", "OOV", "in training", ""]]
    for name, rate in now.items():
        before, oov = training[name], None if rate.oov is None else rate.oov + rate.added
        moved = max(abs(rate.missing - before.missing), abs((oov or 0) - (before.oov or 0)))
        shares = map(percent, [rate.missing, before.missing, oov, before.oov])
        rows.append([name, *shares, "<- changed" if moved > NOTABLE_CHANGE else ""])
    return table(rows)
