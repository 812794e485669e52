# One design that learns the real game of Hive within a minute on one core, from self-play alone.
#
#   python -m explore run spaces/hive-fast.yaml
#   python -m explore tournament --study hive-fast

name: hive-fast
game: hive

parameters:
  # A tiny network over just the hive and its border. It has no directions, so it needs no symmetry.
  board: cells
  depth: 3
  filters: 16
  residual: true
  head_width: 32
  symmetry: false

  # Gumbel search improves on the network's policy even with four simulations.
  search: gumbel
  simulations: 4

  # Under full rules nearly all early games are draws. These end sooner, and count the queens'
  # neighbours. Such results are small, so the value's error gets more weight.
  max_plies: 60
  at_limit: graded
  value_lambda: 0.7
  value_weight: 16

  # The network is trained after every two plies, on recent games only.
  episodes: 64
  train_every: 2
  replay_history: 2
  batch_size: 128
  learning_rate: 0.01

budget: {time: 60s}

# Full rules: only a real surround wins, and ply 200 is a draw. Random is soon too easy.
evaluate:
  games: 200
  search: gumbel
  simulations: 16
  checkpoints: 4
  opponents: [random, "minimax:depth=2"]
  rules: {max_plies: 200, at_limit: draw}

repeats: 5
