# Which head and network learn the draft soonest, and how much of the roster must they have seen?
#
#   python -m explore run spaces/draft.yaml
#
# docs/reference.md lists all that can be set.

name: draft
game: draft

parameters:
  head: [relevance, flat]
  depth: [2, 4]

  # Every design is tested on all 45 characters. One that trains on 15 has never seen two thirds of
  # those that it meets. For characters of your own, add `roster: FILE`.
  roster_size: [15, 30, 45]

  # Under a time budget, more simulations mean fewer games.
  simulations: [6, 16]
  learning_rate: [2e-3, 8e-3]

  # As in draft-heads.yaml, but with fewer games at once, so that learning starts sooner.
  filters: 24
  residual: true
  search: gumbel
  value_lambda: 0.9
  episodes: 64
  train_every: 2
  replay_history: 3
  batch_size: 128

budget: {time: 30s}

# Nearly all designs soon beat random, so they are ranked against greedy.
evaluate:
  games: 200
  search: gumbel
  simulations: 16
  checkpoints: 3
  opponents: [random, greedy]
objective: {opponent: greedy}
