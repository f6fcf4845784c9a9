"""Settings that validation rows choose: the default search, and `beamctr tune`."""
