"""A move is a point, `0.25,0.6`, and a position is its moves in order, or `start`."""

import re
from decimal import Decimal

import numpy as np

from engines.arrays import State
from engines.games.game import Game
from engines.games.notation import NotationError, at_move, quoted
from engines.games.voronoi.state import COUNT, SCALE, pack, point_of, side_of, unpack

_NUMBER = r"[-+]?(?:[0-9]{1,30}(?:\.[0-9]{0,60})?|\.[0-9]{1,60})(?:[eE][-+]?[0-9]{1,3})?"
_POINT = re.compile(rf"([(\[])?({_NUMBER}),({_NUMBER})(?(1)[)\]])")
_COLOURS = ("Red", "Blue")


class VoronoiNotation:
    def parse_position(self, game: Game, text: str) -> State:
        states = game.start(1, np.random.default_rng(0))
        words = _words(text)
        if not words:
            raise NotationError(f"{quoted(text)} holds no point; write 'start', or like 0.25,0.6")
        for number, word in enumerate([] if text.strip().lower() == "start" else words, 1):
            with at_move(number):
                states = game.play(states, np.array([self.parse_move(game, states[0], word)]))
        state: State = states[0]
        return state

    def parse_move(self, game: Game, state: State, text: str) -> int:
        if not np.isnan(game.status(state[None])[1][0]):
            raise NotationError(f"{quoted(text)} cannot be played; the game is over")
        if not (found := _POINT.fullmatch(_closed_up(text))):
            raise NotationError(f"{quoted(text)} is not a point; write x,y like 0.25,0.6")
        x, y = map(Decimal, found.groups()[1:])
        if not (0 <= x <= 1 and 0 <= y <= 1):
            raise NotationError(f"{quoted(text)} is outside the square; x and y run from 0 to 1")
        point = int(pack(round(x * SCALE), round(y * SCALE)))
        for site in range(state[COUNT]):
            if point_of(state, site) == point:
                colour = _COLOURS[side_of(state, site)]
                raise NotationError(
                    f"{quoted(text)} is occupied, by {colour}'s site of move {site + 1}; "
                    "points must differ within nine decimal places"
                )
        return point

    def format_move(self, state: State, move: int) -> str:
        return ",".join(f"{(Decimal(each) / SCALE).normalize():f}" for each in unpack(int(move)))


def _words(text: str) -> list[str]:
    """Spaces, semicolons or brackets part the points. A comma and a space after a point do too."""
    text = re.sub(rf"(?<![^\s;])({_NUMBER},{_NUMBER}), ", r"\1 ", " ".join(text.split()))
    return re.sub(r"([)\]]),?|;", r"\1 ", _closed_up(text)).split()


def _closed_up(text: str) -> str:
    """With no space beside a comma, or inside a bracket."""
    return re.sub(r" ?(,) ?|([(\[]) | ([)\]])", r"\1\2\3", " ".join(text.replace("−", "-").split()))
