# The study behind minichess.csv: 48 designs, otherwise as in spaces/minichess.yaml.

name: recorded-minichess
game: minichess

parameters:
  board: [signed, piece_planes]
  action_encoding: [from_to, move_types]
  depth: [2, 4]
  simulations: [6, 16]
  learning_rate: [5e-4, 2e-3, 8e-3]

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

budget: {time: 10s}
evaluate:
  games: 100
  search: gumbel
  simulations: 16
  checkpoints: 3
  opponents: [random, greedy]
objective: {metric: score, opponent: greedy}
repeats: 3
