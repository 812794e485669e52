# A first sweep of a game of your own. docs/tutorial.md goes through it.
name: connect_four
game: game.py                # beside this file; or try openspiel:connect_four
parameters:
  depth: [2, 4]              # a list is an axis: here 2 × 2 designs
  filters: [8, 32]
  search: gumbel             # a single value is fixed
  simulations: 8
  episodes: 64
  train_every: 2             # these two make it learn from fewer games
  value_lambda: 0.7
budget: 15s                  # of training, for each trial
repeats: 2                   # seeds, without which luck looks like merit
evaluate:                    # against a random player
  games: 100
  search: gumbel
  simulations: 4             # so few that a result is the network's doing
