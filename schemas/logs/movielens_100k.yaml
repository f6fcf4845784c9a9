# GroupLens's MovieLens-100k as it comes: `u.data`, with `u.user` and `u.item` beside it.
columns: [user, item, rating, time]
label: {column: rating, at_least: 4}
time: time
group: user
freshness: live
join:
  - table: u.user
    by: user
    columns: [user, age, gender, occupation, zip]
  - table: u.item
    by: item
    columns: [item, title, released, video_released, url, genre0..18]
    encoding: latin-1
features:
  - categorical: [user, item, gender, occupation, genre0..18]
  - numeric: age
  - counts: [user, item]
    windows: [2m, 1h, all]
  - {history: item, of: user, when: rating, max_length: 20}
