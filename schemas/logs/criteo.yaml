# Criteo's Display Advertising Challenge: 13 counts and 26 hashed categories, in time order.
columns: [label, I1..I13, C1..C26]
label: label
key: Id
split: time
features:
  - numeric: I1..I13
    scale: log_z_score
    buckets: log
  - categorical: C1..C26
