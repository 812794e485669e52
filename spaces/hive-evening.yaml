# AZ-Hive's question, asked in an evening: every axis of hive-paper.yaml, with a small network.
#
#   python -m explore run spaces/hive-evening.yaml --max-node-hours 2 --rating 70%
#
# That cap pays for only a part of the 1,080 designs, so `thrifty` chooses which to try. Their
# trials are short, but they are ranked at four times that training, which the finals' seeds get.
# Those are costly, so the finals need more than their usual share to confirm a pick.

name: hive-evening
game: hive

parameters:
  action_encoding: [absolute, tile_relative]
  board: [original, symmetric, simple, binary_planes, hybrid]
  depth: [4, 6, 8]
  symmetry: [false, true]
  surround: [6, 5] # in training; every design is tested with 6
  episodes: [50, 100, 200]
  simulations: [25, 50, 100]

  # The network and the training of hive.yaml, which a laptop's core can run.
  filters: 16
  window: 9
  heads: convolutional
  residual: true
  search: gumbel
  learning_rate: 4e-3
  epochs: 1
  replay_history: 2
  gate_threshold: 0

  max_plies: 29
  at_limit: queen_pressure

budget: {reference_time: 30s} # counts work, so that a laptop that sleeps or slows gets the same answer
strategy: thrifty
repeats: 3

# Within a minute the good designs all beat random, so they are ranked against greedy.
objective: {metric: score, opponent: greedy, at: 4x}
evaluate:
  games: 100
  simulations: 16
  checkpoints: 3
  opponents: [random, greedy]
  rules: {max_plies: 29, at_limit: queen_pressure, surround: 6}
