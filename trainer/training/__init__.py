"""The training step and loop, their devices, and their checkpoints."""
