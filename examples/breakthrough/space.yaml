# A compiled game with a rule of its own. Does training on a smaller board pay on the larger one?
name: breakthrough
game: game.py
parameters:
  size: [5, 6]               # in training; convolutional heads fit any size
  board: [planes, signed]
  action_encoding: [by_source, by_target]
  search: gumbel
  simulations: 8
  episodes: 64
  train_every: 2
  value_lambda: 0.7
budget: 10s
objective: {opponent: "uct:simulations=50"}
evaluate:
  games: 100
  search: gumbel
  simulations: 8
  rules: {size: 6}           # every design is tested on this board
