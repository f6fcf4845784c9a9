# McAuley's reviews of beauty products as purchases, each with a sampled negative, and the items'
# attributes. `items.csv.gz` lies beside the log.
label: bought
time: timestamp
group: user_id
join:
  - {table: items.csv.gz, by: item_id}
features:
  - categorical: item_id
  - list: attributes
    max_length: 6
  - history: item_id
    of: user_id
    when: bought
    with: attributes
    max_length: 20
