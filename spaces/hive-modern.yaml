# AZ-Hive's choices against modern ones. Each axis has the published value first.
#
#   python -m explore run spaces/hive-modern.yaml
#
# Every combination is run, so each choice is weighed over 64 trials a side. docs/results.md
# has what each was worth.

name: hive-modern
game: hive

parameters:
  board: [binary_planes, cells]
  residual: [false, true]
  search: [puct, gumbel]
  full_search_share: [1, 0.5] # playout cap randomisation
  value_lambda: [1, 0.7] # mixes the search's values into the targets
  train_every: [0, 4] # interleaves training with self-play
  at_limit: [queen_pressure, graded]

  # A graded result is smaller than a win, so its error needs more weight.
  grade: {choices: [0.4], when: {at_limit: graded}}
  value_weight: {choices: [4], when: {at_limit: graded}}

  # The rest is a middling design from hive.yaml.
  depth: 4
  filters: 16
  window: 9
  simulations: 8
  episodes: 24
  replay_history: 2
  learning_rate: 0.004
  max_plies: 29

budget: {time: 10s}

evaluate:
  games: 100
  simulations: 16
  checkpoints: 1
  rules: {max_plies: 29, at_limit: queen_pressure}
