# Deep Crossing as Keras tutorials write it.
data:
  schema: criteo
  min_count: 1
  numbers: {fill: 0, scale: log, buckets: []}
model: deep_crossing
numbers: plain
dimension: 4
hidden: [64, 64, 64]
dropout: 0
batch_norm: false
oov_rate: 0
initial_deviation: 0.03
embedding_optimizer: adam
dense_optimizer: {name: adam, rate: 0.001, l2: 0}
schedule: constant
batch_size: 128
epochs: 10
