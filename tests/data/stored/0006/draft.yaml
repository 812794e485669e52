game: draft
parameters:
  init_from: [none, twin]
  depth: 1
  filters: 2
  head_width: 4
  episodes: 2
  simulations: 2
budget: {iterations: 1}
evaluate: {games: 4, simulations: 2, checkpoints: 1}
