"""A trained network for use outside a study: as a plain PyTorch module, or as an ONNX file."""

import json
import logging
import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from engines.arrays import Buffers, State
from engines.games.display import NotationError
from engines.games.encoding import Encoded
from engines.games.game import Game
from engines.nets import tensors
from engines.nets.model import METADATA_KEY, Model
from engines.players import random_player
from engines.user_code import ContractError, contract_error

Position: TypeAlias = str | Sequence[str | int]  # in the game's notation, or moves from the start

_REFERENCE_PLIES = 7  # odd, so that a reader who forgets to turn the board round finds out
_TRACED_POSITIONS = 3  # a batch of one would be traced as a constant


class TrainedModel(nn.Module):
    """A checkpoint's network on the CPU, with its game. See docs/networks.md.

    Calling it takes the inputs in `description`, in order or by name, to `policy` and `value`.
    """

    def __init__(self, model: Model, game: Game, description: dict[str, Any]) -> None:
        super().__init__()
        self.network, self.description = model.network, description
        self._encoding, self._game = model.encoding, game
        self.eval()

    def forward(self, *inputs: Tensor, **named: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the policy's logits, and the values [positions] for each side to move."""
        rest = list(self.description["inputs"])[len(inputs) :]
        return self.network.all_outputs(*inputs, *(named[name] for name in rest))

    def encode(self, position: Position = ()) -> dict[str, Tensor]:
        """Returns the network's inputs for `position`, as a batch of one."""
        inputs = tensors.inputs_of(self._encoded(self._state(position)), self._encoding.shape)
        return {name: torch.from_numpy(array) for name, array in inputs.items()}

    def move_indices(self, position: Position = ()) -> dict[str, list[int]]:
        """Returns for each legal move the entries of the flattened policy that sum to its logit."""
        state, sizes = self._state(position), self.description["outputs"]["policy"]
        indices = tensors.policy_indices(self._encoded(state), self._encoding.shape, sizes)
        moves = (self._game.notation.format_move(state, m) for m in self._game.legal_moves(state))
        return dict(zip(moves, indices.tolist(), strict=True))

    def probabilities(self, position: Position = ()) -> dict[str, float]:
        """Returns the network's probability for each legal move, highest first, with no search."""
        moves, policy = self.move_indices(position), self._outputs(position)[0].flatten()
        shares = policy[torch.tensor([*moves.values()])].sum(1).softmax(0).tolist()
        return dict(sorted(zip(moves, shares, strict=True), key=lambda entry: -entry[1]))

    def value(self, position: Position = ()) -> float:
        """Returns the network's value of `position` for the side to move, from −1 to 1."""
        return float(self._outputs(position)[1])

    def reference(self) -> dict[str, Any]:
        """Returns a position from a random game, with the network's inputs and outputs there."""
        game, rng, moves = self._game, np.random.default_rng(0), list[str]()
        state, choose = game.replay([]), random_player(game, rng)
        for _ in range(_REFERENCE_PLIES):
            after = game.play(state[None], move := choose(state[None]))[0]
            if not np.isnan(game.outcome(after)):
                break
            moves.append(game.notation.format_move(state, int(move[0])))
            state = after
        policy, value = self._outputs(moves)
        return {
            "moves": moves,
            "inputs": {name: each.tolist() for name, each in self.encode(moves).items()},
            "outputs": {"policy": policy.tolist(), "value": value.tolist()},
            "move_indices": self.move_indices(moves),
            "probabilities": self.probabilities(moves),
        }

    def _state(self, position: Position) -> State:
        game = self._game
        if isinstance(position, str):
            state = game.notation.parse_position(game, position)
        else:
            state = game.replay(map(str, position))
        if not np.isnan(game.outcome(state)):
            raise NotationError("the game is over in that position")
        return state

    def _encoded(self, state: State) -> Encoded:
        return self._encoding.encode(self._game.positions(state[None]), Buffers())

    @torch.no_grad()
    def _outputs(self, position: Position) -> tuple[Tensor, Tensor]:
        device = next(self.parameters()).device
        return self.forward(*(each.to(device) for each in self.encode(position).values()))


def to_onnx(model: TrainedModel) -> bytes:
    """Returns `model` as an ONNX file for any size of batch, with its description as metadata."""
    inputs = tensors.example_inputs(model._encoding.shape, _TRACED_POSITIONS)
    batch, logger = {0: torch.export.Dim("batch")}, logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)  # it lists every optional library that is not installed
    try:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                model,
                tuple(map(torch.from_numpy, inputs.values())),
                input_names=list(inputs),
                output_names=list(model.description["outputs"]),
                dynamic_shapes={"inputs": (batch,) * len(inputs)},
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = contract_error("tracing it", error.__cause__ or error)
        raise ContractError(f"PyTorch cannot write this network as ONNX: {cause}") from None
    finally:
        logger.setLevel(level)
    assert program
    proto = program.model_proto
    for part in (proto.graph, *proto.graph.node):
        del part.metadata_props[:]  # stack traces, with the paths of this machine
    description = model.description | {"reference": model.reference()}
    proto.metadata_props.add(key=METADATA_KEY, value=json.dumps(description, ensure_ascii=False))
    return bytes(proto.SerializeToString())
