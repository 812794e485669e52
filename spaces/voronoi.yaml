# What does each idea buy for a joule? Every player of Bouzy, Métivier and Pellier's slides, at
# several sizes, in one league with a network that is told nothing but the rules.
#
#   python -m explore run spaces/voronoi.yaml
#
# The report ranks them by Elo against the cost of a move. docs/results.md has the results.

name: voronoi
game: voronoi
agent: players

parameters:
  # The first axis gives the report its colours and its cross table, and its first value is what
  # the others are measured against.
  player:
    [uct, rave, lgp, rlgp, depth_one, bca, db, one_round, b_uct, attack_b_uct, aggressive_b_uct,
     alphazero]
  simulations:
    choices: [250, 1000, 4000]
    when: {player: [uct, rave, lgp, rlgp, b_uct, attack_b_uct, aggressive_b_uct]}

  # Each player's own grid. `bca` and `db` need one only for the game's last move.
  discretisation: [10, 20]

  # The constants, each for the players that read it. Add a value to make one vary here too;
  # spaces/voronoi-calibrate.yaml tries many.
  exploration:
    choices: [1]
    when: {player: [uct, rave, lgp, rlgp, b_uct, attack_b_uct, aggressive_b_uct]}
  rave_k: {choices: [400], when: {player: [rave, rlgp]}}
  lgp_g: {choices: [2], when: {player: [lgp, rlgp]}}
  lgp_a: {choices: [180], when: {player: [lgp, rlgp]}}
  lgp_b: {choices: [180], when: {player: [lgp, rlgp]}}
  noise: {choices: [0.025], when: {player: [b_uct, attack_b_uct, aggressive_b_uct]}}

  # AlphaZero's. Where another player has a setting of the same name, its own starts with az_.
  search: gumbel
  az_simulations: 16
  az_depth: 4
  filters: 16
  residual: true
  episodes: 64
  train_every: 5
  replay_history: 8
  value_lambda: 0.8

# For AlphaZero alone. The others do not train.
budget: {time: 3m}

evaluate:
  games: 40
  opponents: [uct, db]
  league_games: 50
  search: gumbel
  simulations: 16
  checkpoints: 2
  rules: {komi: -0.06}
objective: {metric: score, opponent: uct}
