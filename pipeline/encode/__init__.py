"""From typed rows to the inputs of the transform graph, for writing and for scoring alike."""
