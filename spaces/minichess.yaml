# Which board, move encoding and network learn Gardner minichess soonest?
#
#   python -m explore run spaces/minichess.yaml
#
# docs/reference.md lists all that can be set.

name: minichess
game: minichess

parameters:
  board: [signed, piece_planes]
  action_encoding: [from_to, move_types]
  depth: [2, 4]
  symmetry: [false, true] # the left-right mirror

  # Under a time budget, more simulations mean fewer games.
  simulations: [6, 16]
  learning_rate: [2e-3, 8e-3]

  # To a dense head the two move encodings are the same outputs in another order. They differ only
  # when the squares share their weights.
  heads: convolutional
  filters: 24
  residual: true

  # As in minichess-fast.yaml, but with fewer games at once, so that learning starts sooner.
  search: gumbel
  max_plies: 100
  value_lambda: 0.8
  discount: 0.98
  episodes: 64
  train_every: 2
  replay_history: 3
  batch_size: 128

budget: {time: 15s}

# Most designs soon beat random, so they are ranked against greedy, with a draw as half a win.
evaluate:
  games: 100
  search: gumbel
  simulations: 16
  checkpoints: 2
  opponents: [random, greedy]
objective: {metric: score, opponent: greedy}
