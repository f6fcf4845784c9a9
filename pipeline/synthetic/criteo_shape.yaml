# The shape of the synthetic log, fitted to the published statistics of Criteo's 45.8M rows.
unlabelled_share: 0.1318  # Rows of test.txt for each row of train.txt.

# Counts are log-normal, cut to a range.
counts:
  - {median: 1, spread: 1.5, low: 0, high: 5775, missing: 0.454}
  - {median: 6, spread: 2.4, low: -3, high: 257675, missing: 0}
  - {median: 6, spread: 1.5, low: 0, high: 65535, missing: 0.215}
  - {median: 4, spread: 1.1, low: 0, high: 969, missing: 0.217}
  - {median: 2800, spread: 2.0, low: 0, high: 23159456, missing: 0.026}
  - {median: 32, spread: 1.7, low: 0, high: 431037, missing: 0.224}
  - {median: 3, spread: 1.8, low: 0, high: 56311, missing: 0.043}
  - {median: 7, spread: 1.2, low: 0, high: 6047, missing: 0.0005}
  - {median: 39, spread: 1.5, low: 0, high: 29019, missing: 0.043}
  - {median: 1, spread: 0.5, low: 0, high: 11, missing: 0.454}
  - {median: 1.5, spread: 1.2, low: 0, high: 231, missing: 0.043}
  - {median: 0.5, spread: 1.3, low: 0, high: 4008, missing: 0.765}
  - {median: 4, spread: 1.2, low: 0, high: 7393, missing: 0.215}

# Tokens follow a power law over `values` ranks. At full size each column then has about as many
# distinct tokens, and as many that occur ten times, as the real one.
tokens:
  - {values: 1460, skew: 1.3000, missing: 0}
  - {values: 583, skew: 1.8300, missing: 0}
  - {values: 3007596497, skew: 1.0603, missing: 0.034}
  - {values: 7288487, skew: 1.1479, missing: 0.034}
  - {values: 305, skew: 1.3000, missing: 0}
  - {values: 23, skew: 1.5000, missing: 0.121}
  - {values: 12517, skew: 1.5568, missing: 0}
  - {values: 633, skew: 1.3000, missing: 0}
  - {values: 3, skew: 1.5000, missing: 0}
  - {values: 93789, skew: 1.3506, missing: 0}
  - {values: 5683, skew: 1.7574, missing: 0}
  - {values: 758766254, skew: 1.0695, missing: 0.034}
  - {values: 3194, skew: 1.3000, missing: 0}
  - {values: 27, skew: 1.5000, missing: 0}
  - {values: 14994, skew: 1.5924, missing: 0}
  - {values: 95101423, skew: 1.0923, missing: 0.034}
  - {values: 10, skew: 1.5000, missing: 0}
  - {values: 5652, skew: 1.7940, missing: 0}
  - {values: 2172, skew: 1.9181, missing: 0.44}
  - {values: 3, skew: 1.5000, missing: 0.44}
  - {values: 287854246, skew: 1.0780, missing: 0.034}
  - {values: 17, skew: 1.5000, missing: 0.763}
  - {values: 15, skew: 1.5000, missing: 0}
  - {values: 325294, skew: 1.2897, missing: 0.034}
  - {values: 104, skew: 1.5000, missing: 0.44}
  - {values: 146718, skew: 1.2647, missing: 0.44}
