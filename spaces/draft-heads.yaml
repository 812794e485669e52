# The two policy heads, each for five minutes on one core, on the roster's first 30 characters.
#
#   python -m explore run spaces/draft-heads.yaml
#   python -m explore match draft trial:0 random --set newcomers=5    # a third of each deck unseen
#
# draft-strong.yaml has a stronger recipe.

name: draft-heads
game: draft

parameters:
  head: [relevance, flat]
  roster_size: 30

  # A board has 18 cells a side, so a small trunk will do.
  depth: 2
  filters: 24
  residual: true

  # A position has up to 270 moves. Gumbel search improves a policy without trying them all.
  search: gumbel
  simulations: 8
  value_lambda: 0.9

  # The network is trained after every two plies, on recent games only.
  episodes: 128
  train_every: 2
  replay_history: 3
  batch_size: 128
  learning_rate: 0.003

budget: {time: 5m}

evaluate:
  games: 300
  search: gumbel
  simulations: 16
  checkpoints: 6
  opponents: [random, greedy]
  rules: {roster_size: 30}
objective: {opponent: greedy}

repeats: 4
