"""Storage, and the locks and drafts that keep an output whole."""
