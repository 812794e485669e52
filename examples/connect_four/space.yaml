# AZ-Hive's question, asked of a game of your own. docs/tutorial.md goes through it.
name: connect_four
game: game.py                # beside this file
parameters:                  # a list is an axis: here 2 × 2 × 2 × 2 designs
  board: [planes, signed]    # these three axes come from game.py
  action_encoding: [column, landing]
  symmetry: [false, true]
  depth: [2, 4]
  filters: 32                # a single value is fixed
  search: gumbel
  simulations: 8
  episodes: 64
  train_every: 2             # these two make it learn from fewer games
  value_lambda: 0.7
budget: 15s                  # of training, for each trial
evaluate:                    # against a random player
  games: 100
  search: gumbel
  simulations: 4             # so few that a result is the network's doing
