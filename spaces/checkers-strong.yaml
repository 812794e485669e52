# Our strongest recipe for checkers in five minutes on one core, with the network of checkers-fast.
#
#   python -m explore run spaces/checkers-strong.yaml
#
# docs/results.md has its strength.

name: checkers-strong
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
  simulations: 16
  solver: true
  prior_temperature: 1.2
  min_value_range: 0.2

  # From the usual start, good players meet the same few positions and draw.
  random_plies: 30
  max_plies: 100
  value_lambda: 0.8
  value_weight: 4
  discount: 0.99

  # The buffer grows, and the steps shrink and are averaged, so that learning goes on.
  episodes: 128
  train_every: 4
  replay_history: 3
  replay_growth: 0.6
  replay_ratio: 1
  batch_size: 128
  learning_rate: 0.006
  decay_steps: 2000
  average_steps: 200
  weight_decay: 1e-5

budget: {time: 5m}

# Full rules. Random is soon too easy, so minimax shows the later progress.
evaluate:
  games: 200
  search: gumbel
  simulations: 16
  checkpoints: 4
  opponents: [random, "minimax:depth=4"]

repeats: 3
