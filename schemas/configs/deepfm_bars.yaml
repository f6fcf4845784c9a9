# DeepFM in the BARS benchmark's Criteo_x4_001 setting.
data:
  schema: criteo
  split: random
  min_count: 10
  numbers: {fill: 0, scale: [], buckets: log_squared}
model: deepfm
dimension: 16
hidden: [1000, 1000, 1000, 1000, 1000]
dropout: 0.2
batch_norm: false
oov_rate: 0
# Gradients are summed over the batch, so 1e-5 on the mean loss is 0.1 here.
embedding_optimizer: {name: adam, rate: 0.001, l2: 0, table_l2: 0.1}
wide_optimizer: {name: adam, rate: 0.001, l2: 0, table_l2: 0.1}
dense_optimizer: {name: adam, rate: 0.001, l2: 0}
schedule: plateau
batch_size: 10000
epochs: 100
