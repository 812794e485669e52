"""A class with alpha-zero-general's interface runs as it is."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import explore
from engines.arena import Games, play_games
from engines.events import GameCounts
from engines.games import spec_of
from explore import InputError
from explore.space.games import parse_game
from tests.engines.games.external.line_game.LineGame import LineGame
from tests.helpers import QUICK, edited, encode, sweep

FILE = Path(__file__).with_name("line_game") / "LineGame.py"


def choice(name, number, history, legal):
    """The move of the player `name` in the game of this `number`, however that is refereed."""
    return int(np.random.default_rng([name, number, *history]).choice(legal))


def played_directly(game, number):
    """The result for player 0, who has the first move in the even games."""
    board, player, history, first = game.getInitBoard(), 1, [], 1 - 2 * (number % 2)
    while not (result := game.getGameEnded(board, player)):
        legal = np.flatnonzero(game.getValidMoves(game.getCanonicalForm(board, player), 1))
        history.append(choice(int(player != first), number, history, legal))
        board, player = game.getNextState(board, player, history[-1])
    return round(result * player * first)


class Chooser:
    def __init__(self, game, name):
        self.game, self.name, self.number = game, name, -1

    def move_after(self, history):
        self.number += len(history) < 2  # its first move of the next game
        return choice(
            self.name,
            self.number,
            history,
            self.game.legal_moves(self.game.replay(map(str, history))),
        )


def test_it_gives_the_same_wins_draws_and_losses_as_when_it_is_played_directly():
    game = spec_of(parse_game(f"{FILE}:LineGame(3)")).game({})
    starts = Games.starting_at(game.start(200, np.random.default_rng(0)))
    ours = GameCounts.of(*play_games(game, starts, Chooser(game, 0), Chooser(game, 1)))
    theirs = Counter(played_directly(LineGame(3), number) for number in range(200))
    assert tuple(ours) == (theirs[1], theirs[0], theirs[-1]) and min(ours) > 10


def test_a_class_that_names_the_winners_colour_has_the_same_winners(tmp_path):
    shutil.copy(FILE.with_name("lines.py"), tmp_path)
    more = "ended = LineGame.getGameEnded\nLineGame.getGameEnded = lambda s, b, _: ended(s, b, 1)"
    game = spec_of(parse_game(f"{edited(tmp_path, more, FILE)}:LineGame(3)")).game({})
    assert [game.outcome(game.replay(moves)) for moves in ("03142", "031485")] == [1, -1]


def test_it_brings_its_symmetries():
    spec = spec_of(parse_game(f"{FILE} : LineGame(n=4)"))
    game, encoding = spec.game({}), spec.encoding({"board": "canonical"})
    positions = game.positions(np.tile(game.replay(["1", "7", "8"]), (game.symmetries, 1)))
    found = encode(encoding, game.transform(positions, np.arange(game.symmetries)))
    board = -np.array([[0, 1, 0, 0], [0, 0, 0, -1], [1, 0, 0, 0], [0, 0, 0, 0]])
    images = {str(image.tolist()) for image, _ in LineGame(4).getSymmetries(board, [0] * 17)}
    assert {str(each[..., 0].astype(int).tolist()) for each in found.planes} == images
    assert len(images) == 8 and not found.planes.reshape(8, 16)[found.rows, found.cells].any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("", r"missing a required argument: 'n'; write the game like 'FILE.py:LineGame\(6\)'"),
        (":Line(3)", "Line is no class with a method getInitBoard; it has LineGame"),
        (":LineGame(print(3))", "no call with plain values"),
        (":LineGame('3')", r"TypeError.*\(LineGame.py, line \d+\)"),
    ],
)
def test_a_call_that_makes_no_game_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        parse_game(f"{FILE}{call}")


@pytest.mark.slow
def test_a_class_that_takes_no_argument_needs_no_call(tmp_path):
    (folder := tmp_path / "lines").mkdir()
    shutil.copy(FILE.with_name("lines.py"), folder)
    (tmp_path / "Game.py").write_text("class Game: pass")
    more = "from Game import Game\nclass Small(LineGame, Game):\n    def __init__(self): self.n = 3"
    assert explore.perft(edited(folder, more, FILE), 6) == [54_720]  # as in noughts and crosses


@pytest.mark.slow
def test_its_recommendation_names_the_same_class(tmp_path, load):
    changes = {"board": "[canonical, by_sign]", "symmetry": "[false, true]"}
    space = load(f"game: '{FILE}:LineGame(3)'", QUICK | changes)
    found = sweep(space, tmp_path, report=True)
    assert found["complete"] == 4 and explore.load_space(found["space_file"]).game == space.game
