"""Keeps the saved configs and unfinished runs of format version 1 training as they did."""

from typing import Any

# The keys that it lacks, with the values at which they change nothing.
NEW_KEYS = {"table_l2": 0, "ensemble": 1, "teaching": 0, "oov_rate": 0, "keep": "best"}
# Every config that it saved has these, and one that a user writes hardly does.
SAVED_KEYS = {
    "epochs",
    "initial_deviation",
    "mixed_precision",
    "strategy",
    "xla",
    "checkpoint_rows",
}

_UNPENALISED = {"table_l2": 0}
_ROWS_ONLY = {"table_l2": 0, "l2": 0.1}
NAMED_CONFIGS: dict[str | None, dict[str, Any]] = {  # Where they differed from today's.
    "deepfm_bars": {"embedding_optimizer": _ROWS_ONLY, "wide_optimizer": _ROWS_ONLY},
    "deepfm_classic": {"embedding_optimizer": _UNPENALISED, "wide_optimizer": _UNPENALISED},
    "wide_deep_mindspore": {"embedding_optimizer": _UNPENALISED},
}


def completed(settings: dict[str, Any]) -> dict[str, Any]:
    """A configuration file's settings. One that a run has saved gets no new default."""
    return {"oov_rate": 0} | settings if settings.keys() >= SAVED_KEYS else settings


def without_unused_keys(settings: dict[str, Any]) -> dict[str, Any]:
    """A config as it names a job, in which the new keys count only where they are used."""
    return {
        key: without_unused_keys(value) if key.endswith("_optimizer") else value
        for key, value in settings.items()
        if key not in NEW_KEYS or value != NEW_KEYS[key]
    }
