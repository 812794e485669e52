# The "Vector Checkers" post's engine, and the player that its author wanted it for: each move is
# picked by simulated games. Nothing is trained, so there is no budget, and the cost is thinking.
#
#   python -m explore run spaces/checkers-rollouts.yaml
#
# The report gives games a second and joules a game beside strength. For a GPU, add
# `--study rollouts-gpu --set backend=tensor --set device=cuda`. docs/checkers.md has the results.

name: checkers-rollouts
game: checkers
agent: rollouts

parameters:
  # These two change only the speed.
  backend: [compiled, tensor]
  batch_size: [200, 1000, 5000]

  # A batch is filled from all the evaluation's games, so 100 of them by 64 are enough for 5,000.
  simulated_games: [4, 16, 64, 128]

evaluate:
  games: 100
  opponents: [random, "minimax:depth=2"]
objective: {metric: score, opponent: "minimax:depth=2"}

repeats: 2
