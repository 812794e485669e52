# Tunes the constants of the Voronoi game's search players, which took their authors 90% of their
# effort. Each is tried at the published value, if there is one, and well to either side.
#
#   python -m explore run spaces/voronoi-calibrate.yaml
#
# The report's table of what each player buys has the best constants for each, and the ranking
# shows how many others are as good. For the komi, see `python -m explore komi --help`.

name: voronoi-calibrate
game: voronoi
agent: players

parameters:
  player: [uct, rave, lgp, b_uct, attack_b_uct, aggressive_b_uct]
  simulations: 1000

  # An axis with `when` exists only for the players that read it.
  exploration: {choices: [0.25, 0.5, 1, 2], when: {player: [uct, rave, b_uct]}}  # 2 √C
  rave_k: {choices: [25, 400, 6400], when: {player: rave}}
  lgp_g: {choices: [0.5, 2, 8], when: {player: lgp}}
  lgp_a: {choices: [45, 180, 720], when: {player: lgp}}
  lgp_b: {choices: [45, 180, 720], when: {player: lgp}}
  noise:
    choices: [0.0125, 0.025, 0.05, 0.1]
    when: {player: [b_uct, attack_b_uct, aggressive_b_uct]}
  attack_base: {choices: [1.25, 2, 4], when: {player: attack_b_uct}}

# These games only put the designs in order. Then each plays its neighbours in that order, which
# are mostly its own kind.
evaluate:
  games: 40
  opponents: [uct, "b_uct:simulations=250,noise=0.05"]
  league_games: 60
  rules: {komi: -0.06}
objective: {metric: score, opponent: uct}
