# The study behind minichess-long.csv: 16 designs, otherwise as in spaces/minichess.yaml.
# benchmarks/long_recordings.py says how it is recorded in pieces.

name: minichess-long
game: minichess

parameters:
  board: [signed, piece_planes]
  depth: [2, 6]
  simulations: [6, 16]
  learning_rate: [1e-3, 8e-3]

  heads: convolutional
  filters: 24
  residual: true
  search: gumbel
  max_plies: 100
  value_lambda: 0.8
  discount: 0.98
  episodes: 64
  train_every: 2
  replay_history: 3
  batch_size: 128

budget: {reference_time: 64s}
evaluate:
  games: 50
  search: gumbel
  simulations: 16
  checkpoints: 6
  opponents: [random, greedy, minimax:depth=2, minimax:depth=4]
