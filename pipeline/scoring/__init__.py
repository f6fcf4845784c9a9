"""The scoring jobs: from raw rows to a file of probabilities."""

from pipeline.scoring.job import score

__all__ = ["score"]
