# One design that learns Gardner minichess in five minutes on one core, from self-play alone.
#
#   python -m explore run spaces/minichess-fast.yaml
#
# The poster's game, in which the king is captured, is a second study:
#
#   python -m explore run spaces/minichess-fast.yaml --study minichess-fast-capture \
#       --set goal=capture_king --set evaluate.rules.goal=capture_king

name: minichess-fast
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
  simulations: 16

  # A game that lasts this long is nearly always a draw, and the rest of it would teach little.
  max_plies: 100
  value_lambda: 0.8

  # Without this all won positions are worth the same, and it may shuffle about until a draw.
  discount: 0.98

  # The network is trained after every two plies, on recent games only.
  episodes: 128
  train_every: 2
  replay_history: 3
  batch_size: 128
  learning_rate: 0.005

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
