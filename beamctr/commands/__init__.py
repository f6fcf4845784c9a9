"""The commands that need both halves. Each parses flags, calls one function and prints."""
