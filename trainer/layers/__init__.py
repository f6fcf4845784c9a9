"""The parts that every model is assembled from."""
