# MovieLens ratings joined with film and user features. `rating` gives the label away, so it is
# left out.
label: label
group: userId
split: random
features:
  - categorical: userId
  - categorical: [movieId, userRatedMovie1..5]
    shared: film
  - categorical: [movieGenre1..3, userGenre1..5]
    shared: genre
  - numeric:
      - releaseYear
      - movieRatingCount
      - movieAvgRating
      - movieRatingStddev
      - userRatingCount
      - userAvgRating
      - userRatingStddev
      - userAvgReleaseYear
      - userReleaseYearStddev
  - cross: [movieId, userRatedMovie1]
    hash_buckets: 10000
