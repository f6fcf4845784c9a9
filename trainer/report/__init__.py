"""What is shown of a run. The commands import this before TensorFlow, so it imports nothing."""
