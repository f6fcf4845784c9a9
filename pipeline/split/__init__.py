"""The split stage: which rows train, validate and test."""
