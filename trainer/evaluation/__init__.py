"""Scores and metrics of a model on prepared rows."""

from trainer.evaluation.exported import evaluate

__all__ = ["evaluate"]
