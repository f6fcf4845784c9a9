# Wide & Deep on MovieLens, with one cross as the whole wide part.
data:
  schema: movielens
  min_count: 1
  numbers: {fill: 0, scale: z_score, buckets: []}
model: wide_deep
numbers: plain
deep:
  - userId
  - movieId
  - movieGenre1..3
  - userGenre1..5
  - releaseYear
  - movieRatingCount
  - movieAvgRating
  - movieRatingStddev
  - userRatingCount
  - userAvgRating
  - userRatingStddev
  - userAvgReleaseYear
  - userReleaseYearStddev
wide: movieId x userRatedMovie1
dimension: 10
hidden: [128, 128]
dropout: 0
batch_norm: false
oov_rate: 0
embedding_optimizer: adam
wide_optimizer: adam
dense_optimizer: {name: adam, rate: 0.001, l2: 0}
schedule: constant
epochs: 5
