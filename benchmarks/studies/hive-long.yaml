# The study behind hive-long.csv: the designs of hive.yaml here, with eight times the budget of
# spaces/hive.yaml. benchmarks/long_recordings.py says how it is recorded in pieces.

name: hive-long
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

budget: {reference_time: 112s}
evaluate:
  games: 40
  simulations: 16
  checkpoints: 6
  opponents: [random, uct:simulations=20, greedy, minimax:depth=2, minimax:depth=3]
  rules: {max_plies: 29, at_limit: queen_pressure}
