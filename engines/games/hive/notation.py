r"""Moves and positions as the Universal Hive Protocol writes them.

A move is a piece and where it goes: `bS1 wG1-` is east of wG1, `bB1 wG1` is on top of it.

     \X   X/
    -X  X  X-
     /X   X\

A position is a GameString: `Base;InProgress;White[2];wS1;bS1 wS1-`.
"""

import re

import numpy as np

from engines.arrays import State
from engines.games.game import Game
from engines.games.hive import PIECES
from engines.games.hive.state import (
    IN_HAND,
    NAMES,
    ORIGIN,
    PASS,
    PLY,
    cell_of,
    level_of,
    opposite,
    pack,
    piece_of,
    step,
)
from engines.games.notation import NotationError, at_move

_PIECE_NAMES = [colour + name for colour in "wb" for name in NAMES]
_PIECE_NUMBERS = {name.lower(): piece for piece, name in enumerate(_PIECE_NAMES)}
_SIDES = ("{}-", "{}\\", "/{}", "-{}", "\\{}", "{}/")  # by direction
_MOVE = re.compile(r"(\w+)(?:\s+([-/\\]?)(\w+)([-/\\]?))?")
_RESULTS = {1.0: "WhiteWins", 0.0: "Draw", -1.0: "BlackWins"}


class UniversalHiveNotation:
    def parse_position(self, game: Game, text: str) -> State:
        return self.replay(game, text)[0][-1]

    def replay(self, game: Game, text: str) -> tuple[list[State], list[str]]:
        """A GameString's states from the start, and its moves. Its header must agree with them."""
        kind, *fields = (field.strip() for field in text.strip().removesuffix(";").split(";"))
        if kind.lower() != "base":
            raise NotationError(f"a position starts with 'Base' (no expansions), not {kind!r}")
        header, moves = fields[:2], fields[2:]
        states = list(game.start(1, np.random.default_rng(0)))
        for number, written in enumerate(moves, 1):
            with at_move(number):
                states.append(self.after(game, states[-1], written))
        said, found = ";".join(header), self.header(game, states[-1])
        accepted = found.lower(), found.lower().replace("notstarted", "inprogress")
        if header and said.lower() not in accepted:
            raise NotationError(f"the header says {said!r}, but the moves lead to {found!r}")
        return states, moves

    def after(self, game: Game, state: State, text: str) -> State:
        moves = np.array([self.parse_move(game, state, text)])
        next_state: State = game.play(state[None], moves)[0]
        return next_state

    def header(self, game: Game, state: State) -> str:
        """A GameString's state and turn, such as `InProgress;White[2]`."""
        turn, side = divmod(int(state[PLY]), 2)
        unfinished = "InProgress" if state[PLY] else "NotStarted"
        progress = _RESULTS.get(game.status(state[None])[1][0], unfinished)
        return f"{progress};{('White', 'Black')[side]}[{turn + 1}]"

    def parse_move(self, game: Game, state: State, text: str) -> int:
        legal = game.positions(state[None]).moves
        if len(legal) == 0:
            raise NotationError(f"{text!r} comes after the end of the game")
        move = _read_move(state, text.strip())
        if move not in legal:
            raise NotationError(f"{text!r} is not legal in this position")
        return move

    def format_move(self, state: State, move: int) -> str:
        if move == PASS:
            return "pass"
        piece, cell = piece_of(move), cell_of(move)
        others = [other for other in range(PIECES) if other != piece and state[other] != IN_HAND]
        others.sort(key=lambda other: level_of(int(state[other])))
        top = {cell_of(int(state[other])): _PIECE_NAMES[other] for other in others}
        if cell in top:
            return f"{_PIECE_NAMES[piece]} {top[cell]}"
        for direction, side in enumerate(_SIDES):
            if reference := top.get(step(cell, opposite(direction))):
                return f"{_PIECE_NAMES[piece]} {side.format(reference)}"
        return _PIECE_NAMES[piece]


def tidied(move: str) -> str:
    """A well-formed move in the protocol's letter case and spacing, with its reference kept."""
    spaced = " ".join(move.lower().split())
    return (
        spaced
        if spaced == "pass"
        else re.sub(r"\w+", lambda name: _PIECE_NAMES[_piece_named(name[0])], spaced)
    )


def _read_move(state: State, text: str) -> int:
    if text.lower() == "pass":
        return PASS
    match = _MOVE.fullmatch(text)
    if not match or (match[2] and match[4]):
        raise NotationError(f"{text!r} is not a move: write one like 'bS1 wG1-'")
    name, before, reference_name, after = match.groups()
    if reference_name is None:
        if state[PLY]:
            raise NotationError(f"{text!r} does not say where the piece goes")
        return pack(_piece_named(name), ORIGIN)
    reference = int(state[_piece_named(reference_name)])
    if reference == IN_HAND:
        raise NotationError(f"{text!r} refers to {reference_name}, which is not on the board")
    cell = cell_of(reference)
    if before or after:
        cell = step(cell, _SIDES.index(f"{before}{{}}{after}"))
    return int(pack(_piece_named(name), cell))


def _piece_named(name: str) -> int:
    if name.lower() not in _PIECE_NUMBERS:
        raise NotationError(f"there is no piece {name!r}")
    return _PIECE_NUMBERS[name.lower()]
