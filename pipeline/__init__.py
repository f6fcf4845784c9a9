"""Beam jobs from a raw log to TFRecords, and from raw rows to scores."""
