label: clicked
key: impression
weight: weight
group: user
split: time
missing: "?"
features:
  - categorical: user
  - categorical: [item, last item]
    shared: item
  - categorical: city
    hash_buckets: 50
  - categorical: device
    vocabulary: [phone, desk]
  - list: tags
    max_length: 3
    weights: tag_weights
  - list: words
    separator: " "
    max_length: 2
    pooling: max
  - numeric: price
    scale: [min_max, log]
    buckets: [quantile, log]
    quantiles: 4
  - numeric: position
    length: 2
    scale: z_score
    buckets: []
  - timestamp: seen
  - cross: [item, device]
    hash_buckets: 100
  - cross: [price, seen:weekday, user]
    hash_buckets: 64
