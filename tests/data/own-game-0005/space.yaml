name: connect_four
game: game.py
parameters: {depth: 1, filters: 2, head_width: 4, episodes: 4, simulations: 4}
budget: {iterations: 1}
evaluate: {games: 4, checkpoints: 1, simulations: 2}
