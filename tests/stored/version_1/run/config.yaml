model: deepfm
dimension: 2
hidden:
- 6
- 4
cross_layers: 2
dropout:
- 0.3
batch_norm: true
numbers: plain
deep: null
wide: null
initial_deviation: 0.01
embedding_optimizer:
  name: adagrad
  rate: 0.03
  initial_accumulator: 1.0
  l1: 0.0
  l2: 2.5
wide_optimizer:
  name: adagrad
  rate: 0.02
  initial_accumulator: 1.0
  l1: 0.0
  l2: 0.0
dense_optimizer:
  name: adam
  rate: 0.003
  initial_accumulator: 1.0
  l1: 0.0
  l2: 0.0
schedule: decay
epochs: 1
batch_size: 8
seed: 0
strategy: auto
xla: null
mixed_precision: false
checkpoint_rows: 400
data: null
