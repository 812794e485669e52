game: hive
parameters:
  learning_rate: [0.003, 1e30]
  board: simple
  depth: 1
  filters: 2
  head_width: 4
  window: 5
  episodes: 2
  simulations: 2
  replay_history: 1
  max_plies: 8
budget: {iterations: 12}
evaluate: {games: 4, simulations: 2, checkpoints: 2, rules: {max_plies: 12}}
repeats: 2
