# Wide & Deep as MindSpore's model zoo trains it on Criteo.
data:
  schema: criteo
  min_count: 101
  numbers: {fill: 0, scale: max, buckets: []}
model: wide_deep
numbers: embedded
dimension: 80
hidden: [1024, 512, 256, 128]
dropout: 0
batch_norm: false
oov_rate: 0
keep: best
wide_optimizer: {name: ftrl, rate: 0.05, l1: 0.00000001, l2: 0}
# Gradients are summed over the batch, so 8e-5 on the mean loss is 1.28 here.
embedding_optimizer: {name: adam, rate: 0.00035, table_l2: 1.28}
dense_optimizer: {name: adam, rate: 0.00035, l2: 0}
schedule: constant
batch_size: 16000
