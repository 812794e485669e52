# A Hive space whose trials differ many times over in cost, for testing forecasts against.

game: hive
parameters:
  board: [hybrid, binary_planes]
  depth: [2, 4, 8]
  filters: [8, 24, 48]
  simulations: [8, 48]
  episodes: [12, 32]
  window: 9
  max_plies: 29
  at_limit: queen_pressure
budget: {iterations: 3}
evaluate: {games: 20, simulations: 8, checkpoints: 2, rules: {max_plies: 29, at_limit: queen_pressure}}
