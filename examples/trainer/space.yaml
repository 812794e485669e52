# Sweeps a trainer of your own. Running this file runs its command, so read it first.
name: trainer
game: Connect Four           # only a name: the program has the rules
agent: command
command: [python, train.py, --lr, "{learning_rate}", --exploration, "{exploration}",
          --seconds, "{budget_seconds}", --seed, "{seed}", --folder, "{resume_dir}"]
parameters:                  # any names
  learning_rate: [0.0001, 0.003, 0.03]
  exploration: [0.02, 0.2]
budget: 4s
grace: 10s                   # after the budget, until it is stopped
repeats: 2
