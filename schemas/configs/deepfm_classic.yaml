# DeepFM as Keras tutorials write it.
data:
  schema: criteo
  min_count: 1
  numbers: {fill: 0, scale: min_max, buckets: []}
model: deepfm
numbers: linear
dimension: 8
hidden: [256, 256, 256]
dropout: [0.5, 0.3, 0.1]
batch_norm: false
oov_rate: 0
initial_deviation: 0.03
# Keras's l2(0.5) and l2(0.7) on the mean loss of 256 rows have these gradients on their sum.
embedding_optimizer: {name: adam, table_l2: 256}
wide_optimizer: {name: adam, table_l2: 358.4}
dense_optimizer: {name: adam, rate: 0.001, l2: 0}
schedule: constant
batch_size: 256
epochs: 5
