"""Plays an exported network against itself, with only ONNX Runtime and the game's own file.

explore export model --onnx best.onnx
python play_onnx.py best.onnx
"""

import json
import sys

import game
import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession(sys.argv[1])
design = json.loads(session.get_modelmeta().custom_metadata_map["az-explore"])["parameters"]
board = game.BOARDS[design["board"]]
place, planes = game.ACTION_ENCODINGS[design["action_encoding"]]


def best_move(state: game.State) -> int:
    """Returns the legal move that has the highest logit."""
    seen = np.atleast_3d(board(state)).transpose(2, 0, 1).astype(np.float32)
    (policy,), _ = session.run(["policy", "value"], {"planes": seen[None]})
    if policy.ndim == 1:  # of dense heads, whose last output is unused
        policy = policy[:-1].reshape(game.ROWS, game.COLUMNS, planes)
    else:
        policy = policy.transpose(1, 2, 0)
    return max(game.legal_moves(state), key=lambda move: policy[place(state, move)])


state, moves = game.start(), []
while game.outcome(state) is None:
    moves.append(best_move(state))
    state = game.play(state, moves[-1])
print(*moves)
print(game.show(state))
