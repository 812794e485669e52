# Our strongest recipe for minichess in five minutes on one core, with the network of minichess-fast.
#
#   python -m explore run spaces/minichess-strong.yaml
#
# docs/results.md has its strength.

name: minichess-strong
game: minichess

parameters:
  # What is learned about a kind of move on one square then holds on all of them.
  board: piece_planes
  action_encoding: move_types
  heads: convolutional
  depth: 3
  filters: 32
  residual: true
  head_width: 128
  symmetry: true

  search: gumbel
  simulations: 24
  solver: true
  prior_temperature: 1.2
  min_value_range: 0.3

  # From the usual start, good players meet the same few positions and draw.
  random_plies: 10
  max_plies: 60
  value_lambda: 0.8
  value_weight: 4
  discount: 0.98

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

# Full rules. Random is soon too easy, so trials are ranked against greedy.
evaluate:
  games: 200
  search: gumbel
  simulations: 16
  checkpoints: 4
  opponents: [random, greedy]
objective: {metric: score, opponent: greedy}

repeats: 3
