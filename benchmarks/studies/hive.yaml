# The study behind hive.csv: AZ-Hive's 60 published designs, otherwise as in spaces/hive.yaml,
# with half its budget.

name: recorded-hive
game: hive

parameters:
  action_encoding: [absolute, tile_relative]
  board: [original, symmetric, simple, binary_planes, hybrid]
  depth: [4, 6, 8]
  symmetry: [false, true]

  simulations: 8
  learning_rate: 4e-3
  filters: 16
  window: 9
  heads: convolutional
  search: gumbel
  residual: true
  episodes: 24
  epochs: 1
  replay_history: 2
  gate_threshold: 0
  max_plies: 29
  at_limit: queen_pressure

budget: {time: 7s}
evaluate:
  games: 100
  simulations: 16
  checkpoints: 3
  rules: {max_plies: 29, at_limit: queen_pressure}
repeats: 6
