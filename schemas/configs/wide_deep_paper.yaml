# The network and optimizers of Cheng et al., 2016, on any schema.
model: wide_deep
numbers: plain
dimension: 32
hidden: [1024, 512, 256]
dropout: 0
batch_norm: false
oov_rate: 0
keep: best
wide_optimizer: {name: ftrl, rate: 0.03, l1: 0.5, l2: 0}
embedding_optimizer: {name: adagrad, rate: 0.03, l2: 0, table_l2: 0}
dense_optimizer: {name: adagrad, rate: 0.01}
