# The AZ-Hive design space, scaled down from four hours a trial to seconds.
#
#   python -m explore plan spaces/hive.yaml    counts it and estimates its time
#   python -m explore run spaces/hive.yaml     runs it, or goes on where it stopped
#
# docs/reference.md lists everything that can be set, with AZ-Hive's own values.

name: hive
game: hive
agent: alphazero

parameters:
  # The 60 published designs. A list or a range is an axis, and a single value is fixed.
  action_encoding: {choices: [absolute, tile_relative]}
  board: {choices: [original, symmetric, simple, binary_planes, hybrid]}
  depth: {choices: [4, 6, 8]}
  symmetry: {choices: [false, true]}

  # Two hyperparameters make that 240. Under a time budget, more simulations mean fewer games.
  simulations: [8, 16]
  learning_rate: {low: 1e-3, high: 4e-3, log: true, points: 2}

  # A network that is small enough to learn in seconds. AZ-Hive has 256 filters, a window of 14
  # and dense heads.
  filters: 16
  window: 9
  heads: convolutional

  # Two modern choices, of which the search helps most. hive-modern.yaml weighs them all.
  search: gumbel
  residual: true

  # Short iterations, so that little self-play is left unlearned when the budget ends. There is no
  # gate: its games would cost as much as the self-play.
  episodes: 24
  epochs: 1
  replay_history: 2
  gate_threshold: 0

  # AZ-Hive's rule. Under full rules nearly all early games are draws, which teach nothing.
  max_plies: 29
  at_limit: queen_pressure

budget: {time: 14s} # of self-play and training, for each trial

# Every trial is tested alike: untrained, then after a quarter, a half and all of its budget.
evaluate:
  games: 100
  simulations: 16
  checkpoints: 3
  opponents: [random]
  rules: {max_plies: 29, at_limit: queen_pressure}

repeats: 1
strategy: grid
seed: 0
