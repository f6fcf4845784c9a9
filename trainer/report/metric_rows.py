"""Metrics as rows of a table, for the terminal and the report."""

from typing import Any

from schemas.format.run import Run
from schemas.terminal.tables import cell, table

TITLES = {
    "rows": "rows",
    "auc": "AUC",
    "auc_interval": "95% interval",
    "group_auc": "group AUC",
    "pr_auc": "PR-AUC",
    "logloss": "log loss",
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


def trained(run: Run, folder: str) -> str:
    """What a command says of the run that it has finished."""
    lines = [f"Trained {run.model} in {run.train_seconds:.0f} s, {run.rows_per_second:,.0f} rows/s"]
    if run.search:
        lines += [table(search(run)), ""]
    lines.append(f"Exported step {run.exported_step:,} of {run.steps:,}")
    if splits := {name: one for name in ("valid", "test") if (one := getattr(run, name))}:
        lines.append(metrics("split", splits))
    return "\n".join([*lines, f"model:  {folder}/{run.export}", f"report: {folder}/report.html"])
