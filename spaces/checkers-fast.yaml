# One design that learns checkers in five minutes on one core, from self-play alone.
#
#   python -m explore run spaces/checkers-fast.yaml

name: checkers-fast
game: checkers

parameters:
  # The board alone, and moves named from their squares, as in the post's second engine.
  board: squares
  action_encoding: source_square
  heads: convolutional
  depth: 3
  filters: 32
  residual: true
  head_width: 128

  search: gumbel
  simulations: 8

  # A game that lasts this long is down to wandering kings, and the rest of it would teach little.
  max_plies: 120
  value_lambda: 0.8

  # The network is trained after every two plies, on recent games only.
  episodes: 128
  train_every: 2
  replay_history: 3
  batch_size: 128
  learning_rate: 0.005

budget: {time: 5m}

# Full rules. Random is soon too easy, so minimax shows the later progress.
evaluate:
  games: 200
  search: gumbel
  simulations: 16
  checkpoints: 4
  opponents: [random, "minimax:depth=4"]

repeats: 3
