"""Times beamctr beside its peers, on generated data. docs/performance.md has the results."""
