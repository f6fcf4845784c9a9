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
initial_deviation: 0.03
embedding_optimizer: adam
wide_optimizer: adam
dense_optimizer: {name: adam, rate: 0.001, l2: 0}
schedule: constant
batch_size: 256
epochs: 5
