"""What a model predicts: a label's bias, its loss and its metrics."""
