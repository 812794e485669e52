# The game gains 15 characters. What does it cost to be as strong as before?
#
#   python -m explore run spaces/draft-update.yaml
#
# Each head and seed has three trials, and all are tested on decks that are one third new:
#
#   newcomers  init_from
#       0                  the old game; it never sees the new characters
#       5      twin...     the new game, from the old game's network
#       5      none        the new game, from nothing

name: draft-update
game: draft

parameters:
  head: [relevance, flat]
  roster_size: 30
  newcomers: [0, 5]

  # The twin is the trial that has the same head and seed number, but no newcomers. Its checkpoint 5
  # is from half the budget, which leaves a trial that starts from nothing the time to catch up.
  init_from: {choices: [none, "twin@5:newcomers=0"], when: {newcomers: 5}}

  # As in draft-heads.yaml.
  depth: 2
  filters: 24
  residual: true
  search: gumbel
  simulations: 8
  value_lambda: 0.9
  episodes: 128
  train_every: 2
  replay_history: 3
  batch_size: 128
  learning_rate: 0.003

budget: {time: 80s}

# A cost is read off the learning curve, so that needs many points and many games.
evaluate:
  games: 400
  search: gumbel
  simulations: 16
  checkpoints: 6
  opponents: [random, greedy]
  rules: {roster_size: 30, newcomers: 5}
objective: {opponent: greedy}

repeats: 4
