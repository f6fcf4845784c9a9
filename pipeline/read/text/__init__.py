"""Delimited text: its dialect, where its records end, and its cells."""
