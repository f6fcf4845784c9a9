"""The TensorFlow side of a prepared folder: its fitted graph, and the requests that it takes."""
