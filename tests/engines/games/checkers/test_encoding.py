import re

import numpy as np
import pytest
import torch

from engines.games.checkers import CHECKERS
from engines.nets import NetworkSettings
from engines.nets.model import CPU, untrained_model
from engines.stopwatch import no_progress
from tests.helpers import encode, labelled_positions


def encoded(fen, **values):
    game = CHECKERS.game({})
    state = game.notation.parse_position(game, fen)
    positions = game.positions(state[None])
    found = encode(CHECKERS.encoding({"board": "squares_and_pieces"} | values), positions)
    names = [game.notation.format_move(state, move) for move in positions.moves]
    return found, dict(zip(names, found.actions.tolist(), strict=True))


def test_the_board_is_four_planes_of_eight_rows_by_four():
    planes = encoded("B:W21,K32:B1,K10")[0].planes[0]
    assert planes.shape == (8, 4, 4)
    assert np.argwhere(planes).tolist() == [[0, 0, 0], [2, 1, 1], [5, 0, 2], [7, 3, 3]]


def test_a_hop_is_its_square_and_its_offset():
    def places(fen):
        return {k: np.unravel_index(a, (8, 4, 5, 3)) for k, a in encoded(fen)[1].items()}

    assert places("B:W32:BK10") == {
        "10-14": (2, 1, 3, 1),
        "10-15": (2, 1, 3, 2),
        "10-6": (2, 1, 1, 1),
        "10-7": (2, 1, 1, 2),
    }
    assert places("B:W6,15:BK10") == {"10x1": (2, 1, 0, 0), "10x19": (2, 1, 4, 2)}


def test_a_piece_keeps_its_number_and_its_row_of_the_list():
    """Black's second piece passes its third, and then takes White's second."""
    start = "B:W19,32:B1,6,9"
    found, actions = encoded(f"{start} moves 6-10 19-15", action_encoding="piece_direction")
    assert {name: divmod(action, 8) for name, action in actions.items()} == {"10x19": (1, 5)}
    listed = encoded(f"{start} moves 6-10 19-15 10x19 32-28")[0].features.reshape(2, 12, 4)
    assert listed[0, 1] == pytest.approx([1, 0, 4 / 7, 2 / 3])
    assert listed[:, :, 0].sum(1).tolist() == [3, 1]
    assert found.features.reshape(2, 12, 4)[1, 1].any() and not listed[1, 1].any()


@pytest.mark.parametrize("action_encoding", ["source_square", "piece_direction"])
def test_with_the_colours_exchanged_and_the_board_turned_a_network_sees_the_same(action_encoding):
    for row in labelled_positions("checkers"):
        turned = re.sub(r"\d+", lambda square: str(33 - int(square[0])), row["fen"])
        exchanged = turned.translate(str.maketrans("BW", "WB"))
        ours, theirs = (
            encoded(fen, action_encoding=action_encoding)[0] for fen in (row["fen"], exchanged)
        )
        assert np.array_equal(ours.planes, theirs.planes)
        assert np.array_equal(ours.features, theirs.features)
        assert sorted(ours.actions) == sorted(theirs.actions)


@pytest.mark.parametrize("heads", ["dense", "convolutional"])
def test_a_network_reads_the_list_in_training_and_in_play_and_its_cost_is_counted(heads):
    found, settings = encoded("B:W21-32:B1-12")[0], NetworkSettings(depth=2, heads=heads)
    plain, listed = (CHECKERS.encoding({"board": b}) for b in ("squares", "squares_and_pieces"))
    networks = [untrained_model(each, settings, CPU).network.eval() for each in (plain, listed)]
    renumbered = found._replace(features=np.roll(found.features, 4))
    for forward in (networks[1], networks[1].for_play()):
        logits, other_logits = (forward(each, no_progress)[0] for each in (found, renumbered))
        assert not torch.allclose(logits, other_logits)
        assert torch.allclose(logits, networks[1](found)[0], atol=1e-5)
    weights = [sum(each.numel() for each in network.parameters()) for network in networks]
    counted = [settings.size(each.shape).weights for each in (plain, listed)]
    assert np.diff(weights) == np.diff(counted)
