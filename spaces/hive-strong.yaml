# Our strongest recipe for Hive on one core, learned from self-play alone.
#
#   python -m explore run spaces/hive-strong.yaml
#   python -m explore match hive trial:0,time=20ms "uhp:depth=4,command=nokamute uhp" \
#       --study hive-strong --set threefold_repetition=true
#
# docs/results.md has its strength.

name: hive-strong
game: hive

parameters:
  # The network is told where each side can move, which it would take many layers to work out.
  board: mobility
  depth: 4
  filters: 32
  residual: true
  symmetry: false

  search: gumbel
  simulations: 8
  considered_moves: 8
  solver: true

  # Without these the policy settles on one attack within minutes, and meets no other defence.
  prior_temperature: 1.3
  min_value_range: 0.05

  # Early games reach the limit and are graded. Within two minutes most end in a real surround.
  max_plies: 80
  at_limit: graded
  value_lambda: 0.85
  value_weight: 4
  discount: 0.99

  # The buffer grows, and the steps shrink and are averaged, so that learning goes on.
  episodes: 128
  train_every: 4
  replay_history: 4
  replay_growth: 0.6
  replay_ratio: 1.5
  batch_size: 128
  learning_rate: 0.006
  decay_steps: 2000
  average_steps: 200
  weight_decay: 1e-5

budget: {time: 10m}

# Full rules, with the search that suits thousands of simulations too.
evaluate:
  games: 100
  simulations: 32
  c_puct: 1.5
  fpu_reduction: 0.1
  solver: true
  checkpoints: 4
  opponents: [random, "minimax:depth=2"]
objective: {metric: score, opponent: "minimax:depth=2"}

repeats: 3
