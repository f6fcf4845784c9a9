"""Drafts a schema for a log, with the readers and parsers that will prepare it."""
