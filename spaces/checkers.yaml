# The "Vector Checkers" post dropped its list of pieces, and named moves by square and not by piece.
# Its author suspected that a network would learn faster so. This space asks whether it does.
#
#   python -m explore run spaces/checkers.yaml
#
# docs/reference.md lists all that can be set.

name: checkers
game: checkers

parameters:
  # The post's new engine has the first of each, and its old one the second.
  board: [squares, squares_and_pieces]
  action_encoding: [source_square, piece_direction]

  # A dense head must find a numbered piece on the board, as the post's did. A convolutional one
  # is told where it is.
  heads: [dense, convolutional]
  depth: [2, 4]

  # Under a time budget, more simulations mean fewer games.
  simulations: [4, 12]
  learning_rate: [8e-3] # an axis, so that a value can be added later and the study will grow

  filters: 24
  residual: true

  # As in checkers-fast.yaml, but with fewer games at once, so that learning starts sooner.
  search: gumbel
  max_plies: 120
  value_lambda: 0.8
  episodes: 64
  train_every: 2
  replay_history: 3
  batch_size: 128

budget: {time: 15s}

# Most designs soon beat random, so they are ranked against minimax, with a draw as half a win.
evaluate:
  games: 100
  search: gumbel
  simulations: 16
  checkpoints: 2
  opponents: [random, "minimax:depth=2"]
objective: {metric: score, opponent: "minimax:depth=2"}
