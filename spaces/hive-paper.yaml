# AZ-Hive's design space at its published scale, with its published model of cost. It is here to
# be priced: one run takes hours, and there are thousands.
#
#   python -m explore forecast spaces/hive-paper.yaml              377.4 node-years, by calculation
#   python -m explore forecast spaces/hive-paper.yaml --probe 5m   and this machine's figure too
#
# We have seen the authors' slides and code, but not their paper. Their cost model is as a third
# party transcribed it (mariia-osipova/hive).
#
#   Theirs: the formula under `cost`, its sum over `episodes` and `simulations`, the factors
#     3 × 120 × 100, and the 6.65 MJ of a 360-minute baseline run.
#   Our reading: the 3 is repeats, the 120 is 60 designs × 2 rules, the 100 is other
#     hyperparameters, and every run is charged the baseline's energy. The 60 includes symmetry: the
#     slides credit it to three dimensions whose listed values make 30.
#
# The sum is 198.36 million minutes, and 200 million make the published 381 node-years. Their
# 602.78 MWh is 6.7 MJ a run. The mean run takes 612 minutes and not 360, so that energy is low: the
# baseline's 308 W for all that time would be 1,018 MWh.

name: hive-paper
game: hive

parameters:
  # The 60 designs.
  action_encoding: [absolute, tile_relative]
  board: [original, symmetric, simple, binary_planes, hybrid]
  depth: [4, 6, 8]
  symmetry: [false, true]

  # Two settings of the rules. Which two is our reading, and the declared cost does not depend on it.
  surround: [6, 5]

  # The two hyperparameters that the cost is summed over.
  episodes: [50, 100, 200]
  simulations: [25, 50, 100]

  # The published network: 220 million weights here, or 6 GB with Adam and the gate's copies.
  filters: 256
  window: 14
  heads: dense
  head_width: 4096
  dropout: 0.3

  # The published training.
  search: puct
  c_puct: 0.8
  epochs: 10
  batch_size: 64
  learning_rate: 0.001
  replay_history: 20
  gate_threshold: 0.5
  gate_games: 40 # our reading

  max_plies: 29
  at_limit: queen_pressure

budget: {iterations: 20}
repeats: 3
multiplier: 100 # settings of the other hyperparameters

evaluate:
  games: 50
  simulations: 25
  rules: {max_plies: 29, at_limit: queen_pressure}

# An iteration is self-play, training and the gate. Every run is charged the baseline run's energy.
cost:
  source: de Goede, Kampert and Varbanescu, as transcribed by a third party
  node_minutes: iterations * (5 * episodes / 100 * simulations / 25 + 10 + 3 * simulations / 25)
  energy: 6.65MJ
