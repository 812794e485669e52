# The "Vector Checkers" post's engine, and the player that its author wanted it for: each move is
# picked by simulated games. Nothing is trained, so there is no budget, and the cost is thinking.
#
#   python -m explore run spaces/checkers-rollouts.yaml
#
# The report gives games a second and joules a game beside strength. For a GPU, add
# `--study rollouts-gpu --set backend=tensor --set device=cuda`.

name: checkers-rollouts
game: checkers
agent: rollouts

parameters:
  # These two change only the speed.
  backend: [compiled, tensor]
  batch_size: [500, 2000, 5000]

  # A batch is filled from all the evaluation's games, so only the last of these fills the largest.
  simulated_games: [8, 32, 128]

# The tensor engine waits for the longest game of a batch, so a lower ply limit saves much time.
evaluate:
  games: 100
  opponents: [random, "minimax:depth=2"]
  rules: {max_plies: 150}
objective: {metric: score, opponent: "minimax:depth=2"}
