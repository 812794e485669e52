# Our strongest recipe for the draft, with each policy head, on the roster's first 30 characters.
#
#   python -m explore run spaces/draft-strong.yaml
#
# `make heads` runs this and rates the networks, for the table in docs/results.md.

name: draft-strong
game: draft

parameters:
  head: [relevance, flat]
  roster_size: 30

  # A board has 18 cells a side, so a small trunk will do.
  battle: true
  depth: 2
  filters: 32
  residual: true

  # A position has up to 270 moves. Gumbel search improves a policy without trying them all.
  search: gumbel
  simulations: 16
  min_value_range: 0.1

  # The size of a lead says far more about a placement than who won.
  lead_value: 0.3
  value_lambda: 0.7
  value_weight: 8

  # The buffer grows, and the steps shrink and are averaged, so that learning goes on.
  episodes: 128
  train_every: 2
  replay_history: 3
  replay_growth: 0.6
  replay_ratio: 1
  batch_size: 128
  learning_rate: 0.005
  decay_steps: 2000
  average_steps: 200
  weight_decay: 1e-5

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
