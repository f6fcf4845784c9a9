"""The parts that every model is assembled from."""

from trainer.backend import load_keras

load_keras()
