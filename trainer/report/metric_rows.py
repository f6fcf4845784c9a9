"""Metrics as rows of a table, for the terminal and the report."""

import posixpath
from typing import Any

from schemas.format.run import Run
from schemas.terminal.tables import cell, table

TITLES = {
    "rows": "rows",
    "auc": "AUC",
    "auc_interval": "95% interval",
    "group_auc": "group AUC",
    "group_ndcg": "group NDCG",
    "pr_auc": "PR-AUC",
    "logloss": "log loss",
    "normalised_entropy": "NE",
    "accuracy": "accuracy",
    "rmse": "RMSE",
    "mae": "MAE",
    "mean_label": "mean label",
    "mean_prediction": "mean prediction",
}


def cells(corner: str, rows: dict[str, dict[str, Any]]) -> list[list[str]]:
    """A row of titles, and a row for each set of metrics."""
    rows = _by_label(rows)
    keys = [key for key in TITLES if any(key in row for row in rows.values())]
    body = [[name, *(cell(row.get(key)) for key in keys)] for name, row in rows.items()]
    return [[corner, *(TITLES[key] for key in keys)], *body]


def metrics(corner: str, rows: dict[str, dict[str, Any]]) -> str:
    """A table for the terminal, followed by any notes."""
    return "\n".join([table(cells(corner, rows)), *notes(rows)])


def notes(rows: dict[str, dict[str, Any]]) -> list[str]:
    noted = rows | _by_label(rows)
    return [f"{name}: {row['note']}" for name, row in noted.items() if "note" in row]


def _by_label(rows: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Metrics of several labels get a row for each, and one for a rate after another label."""
    found = {}
    for name, row in rows.items():
        for label, own in row.get("labels", {"": row}).items():
            found[f"{name} {label}" if label else name] = own
            if "after" in own:
                found[f"{name} {label}, after {own['after']['label']}"] = own["after"]
    return found


def search(run: Run) -> list[list[str]]:
    """A row of titles, and a row for each trial of the run's search."""
    keys = list(run.search[0].settings)
    rows = [["trial", *keys, "best epoch", "log loss", "AUC", "seconds", ""]]
    for number, one in enumerate(run.search, 1):
        tried = (str(one.settings[key]).lower() for key in keys)
        found = map(cell, [one.epoch, one.logloss, one.auc, round(one.seconds)])
        rows.append([str(number), *tried, *found, "chosen" * one.chosen])
    return rows


def splits(run: Run) -> dict[str, dict[str, Any]]:
    """The run's metrics on each split, after those of the run that it continues."""
    own = {name: one for name in ("valid", "test") if (one := getattr(run, name))}
    return {f"parent, {split}": one for split, one in (run.parent or {}).items()} | own


def lineage(run: Run) -> list[list[str]]:
    """A row of titles, and a row for each ancestor."""
    befores = [one.before or {} for one in run.lineage]
    shown = "auc", "logloss", "rmse", "mean_label", "mean_prediction"
    keys = [key for key in shown if key in befores[0]]
    rows = [["run", "files", "rows", *(TITLES[key] for key in keys)]]
    for one, before in zip(run.lineage, befores, strict=True):
        files = ", ".join(map(posixpath.basename, one.inputs))
        files += f" and {one.more_inputs:,} more" if one.more_inputs else ""
        rows.append([one.run, files, cell(one.rows), *(cell(before.get(key)) for key in keys)])
    return rows


def trained(run: Run, folder: str) -> str:
    """What a command says of the run that it has finished."""
    lines = [f"Trained {run.model} in {run.train_seconds:.0f} s, {run.rows_per_second:,.0f} rows/s"]
    if run.search:
        lines += [table(search(run)), ""]
    lines.append(f"Exported step {run.exported_step:,} of {run.steps:,}")
    if measured := splits(run):
        lines.append(metrics("split", measured))
    return "\n".join([*lines, f"model:  {folder}/{run.export}", f"report: {folder}/report.html"])
