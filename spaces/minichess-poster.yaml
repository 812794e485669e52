# The settings of the poster "Learning to Play Minichess Without Human Knowledge" (Karthik
# Selvakumar Bhuvaneswaran, Stanford CS230), with a limit on the time.
#
#   python -m explore run spaces/minichess-poster.yaml
#   python -m explore rate --study minichess-poster    the rest of its two tables, for `report`
#   python -m explore forecast spaces/minichess-poster.yaml --set budget.time=    all 100 iterations

name: minichess-poster
game: minichess

parameters:
  # Its game, and its table of hyperparameters.
  layout: gardner
  goal: capture_king
  search: puct
  simulations: 200
  c_puct: 1
  episodes: 100
  learning_rate: 0.0005
  batch_size: 128
  gate_threshold: 0.5
  gate_games: 20
  symmetry: true
  dropout: 0.2
  depth: 4 # its seven layers are four convolutions and three dense ones
  heads: dense

  # The poster is silent on these, so they are our reading. The widths are small, to suit a CPU.
  board: signed
  action_encoding: from_to
  filters: 16
  head_width: 256
  epochs: 10
  replay_history: 20
  noise_fraction: 0

budget: {iterations: 100, time: 12m} # the poster reports on its 21st model

# The poster searched as much in its matches as in training, but played only 20 games.
evaluate:
  games: 100
  search: puct
  simulations: 200
  c_puct: 1
  checkpoints: 4
  opponents: [random, greedy]
  rules: {layout: gardner, goal: capture_king}
objective: {metric: score, opponent: greedy}
