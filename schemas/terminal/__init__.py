"""What users see: flags, messages, progress bars and tables."""
