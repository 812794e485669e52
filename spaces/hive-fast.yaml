name: hive-fast
game: hive
parameters:
  board: cells
  depth: 2
  filters: 16
  residual: true
  head_width: 32
  search: gumbel
  simulations: 8
  episodes: 64
  train_every: 2
  value_lambda: 0.8
  value_weight: 4
  max_plies: 40
  at_limit: graded
  symmetry: false
  batch_size: 128
  replay_history: 2
  learning_rate: 0.01
budget: {time: 60s}
evaluate: {games: 200, search: gumbel, checkpoints: 5}
repeats: 5
