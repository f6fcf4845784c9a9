"""What a model predicts: a label's bias, its loss and its metrics."""

from trainer.backend import load_keras

load_keras()
