"""Metrics as a table for the terminal."""

from typing import Any

TITLES = {
    "rows": "rows",
    "auc": "AUC",
    "auc_interval": "95% interval",
    "group_auc": "group AUC",
    "pr_auc": "PR-AUC",
    "logloss": "log loss",
    "accuracy": "accuracy",
    "mean_label": "mean label",
    "mean_prediction": "mean prediction",
}


def cell(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "-".join(map(cell, value))
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.4f}"


def cells(corner: str, rows: dict[str, dict[str, Any]]) -> list[list[str]]:
    """A row of titles, and a row for each set of metrics."""
    keys = [key for key in TITLES if any(key in row for row in rows.values())]
    body = [[name, *(cell(row.get(key)) for key in keys)] for name, row in rows.items()]
    return [[corner, *(TITLES[key] for key in keys)], *body]


def metrics(corner: str, rows: dict[str, dict[str, Any]]) -> str:
    table = cells(corner, rows)
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    lines = ["  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in table]
    return "\n".join(
        lines + [f"{name}: {row['note']}" for name, row in rows.items() if "note" in row]
    )
