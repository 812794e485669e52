game: hive
parameters:
  board: [binary_planes, cells]
  search: [puct, gumbel]
  train_every: [0, 2]
  full_search_share: [1, 0.5]
budget: 10s
