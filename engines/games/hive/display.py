r"""Hive as text, in the notation of the Universal Hive Protocol, and as SVG.

A move is a piece and where it goes: `bS1 wG1-` is east of wG1, `bB1 wG1` is on top of it.

     \X   X/
    -X  X  X-
     /X   X\

A position is a GameString: `Base;InProgress;White[2];wS1;bS1 wS1-`.
"""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from xml.etree.ElementTree import Element

import numpy as np

from engines.arrays import State
from engines.games import svg
from engines.games.display import NotationError, Renderer, at_move, limit_reached
from engines.games.game import Game
from engines.games.hive import HIVE, PIECES
from engines.games.hive.rules import (
    DIRECTIONS,
    IN_HAND,
    IS_THIRD,
    KIND,
    KINDS,
    NAMES,
    ORIGIN,
    PASS,
    PLY,
    REPETITION,
    SURROUND,
    cell_of,
    level_of,
    opposite,
    owner,
    pack,
    piece_of,
    queen_neighbours,
    step,
)
from engines.settings import Values

_PIECE_NAMES = [colour + name for colour in "wb" for name in NAMES]
_PIECE_NUMBERS = {name.lower(): piece for piece, name in enumerate(_PIECE_NAMES)}
_DIRECTION_FORMATS = ("{}-", "{}\\", "/{}", "-{}", "\\{}", "{}/")  # by direction
_MOVE = re.compile(r"(\w+)(?:\s+([-/\\]?)(\w+)([-/\\]?))?")
_RESULTS = {1.0: "WhiteWins", 0.0: "Draw", -1.0: "BlackWins"}


class UniversalHiveNotation:
    """Reads and writes MoveStrings and GameStrings."""

    def parse_position(self, game: Game, text: str) -> State:
        return self.replay(game, text)[0][-1]

    def replay(self, game: Game, text: str) -> tuple[list[State], list[str]]:
        """Returns a GameString's states from the start, and its moves.

        Raises NotationError if its header disagrees with the moves. It may claim a draw by
        threefold repetition, even if `game` has no such rule.
        """
        kind, *fields = (field.strip() for field in text.strip().removesuffix(";").split(";"))
        if kind.lower() != "base":
            raise NotationError(f"a position starts with 'Base' (no expansions), not {kind!r}")
        header, moves = fields[:2], fields[2:]
        states = self.replay_moves(game, moves)
        claimed, found = ";".join(header), self.header(game, states[-1])
        accepted = [found.lower(), found.lower().replace("notstarted", "inprogress")]
        if [*map(position_key, states)].count(position_key(states[-1])) >= 3:
            accepted.append(found.lower().replace("inprogress", "draw"))
        if header and claimed.lower() not in accepted:
            raise NotationError(f"the header says {claimed!r}, but the moves lead to {found!r}")
        return states, moves

    def replay_moves(self, game: Game, moves: list[str]) -> list[State]:
        """Returns the start, and the state after each of `moves`. Raises NotationError."""
        states = list(game.start(1, np.random.default_rng(0)))
        for number, written in enumerate(moves, 1):
            with at_move(number):
                states.append(game.play_text(states[-1], written))
        return states

    def header(self, game: Game, state: State) -> str:
        """Returns a GameString's state and turn, such as `InProgress;White[2]`."""
        turn, side = divmod(int(state[PLY]), 2)
        unfinished = "InProgress" if state[PLY] else "NotStarted"
        progress = _RESULTS.get(game.outcome(state), unfinished)
        return f"{progress};{HIVE.sides[side]}[{turn + 1}]"

    def parse_move(self, game: Game, state: State, text: str) -> int:
        legal = game.legal_moves(state)
        if not legal:
            raise NotationError(f"{text!r} comes after the end of the game")
        move = read_move(state, text.strip())
        if move not in legal:
            raise NotationError(f"{text!r} is not legal in this position")
        return move

    def format_move(self, state: State, move: int) -> str:
        if move == PASS:
            return "pass"
        piece = piece_of(move)
        return f"{_PIECE_NAMES[piece]} {_cell_name(state, cell_of(move), piece)}".rstrip()


def _cell_name(state: State, cell: int, moving: int | None = None) -> str:
    """Names `cell` by its top piece or a neighbour, but not by the `moving` one. It may be ""."""
    others = [other for other in range(PIECES) if other != moving and state[other] != IN_HAND]
    others.sort(key=lambda other: level_of(int(state[other])))
    top = {cell_of(int(state[other])): _PIECE_NAMES[other] for other in others}
    if cell in top:
        return top[cell]
    for direction, template in enumerate(_DIRECTION_FORMATS):
        if reference := top.get(step(cell, opposite(direction))):
            return template.format(reference)
    return ""


def build_notation(values: Values) -> UniversalHiveNotation:
    """Returns Hive's notation, which is the same under all rules."""
    return UniversalHiveNotation()


def position_key(state: State) -> Hashable:
    """Returns what two states share if one repeats the other. Pieces of a kind are all alike."""
    places = enumerate(state[:PIECES].tolist())
    return state[PLY] % 2, frozenset((owner(piece), KIND[piece], place) for piece, place in places)


def normalise_move(move: str) -> str:
    """Rewrites a well-formed move in the protocol's letter case and spacing."""
    spaced = " ".join(move.lower().split())
    if spaced == "pass":
        return spaced
    return re.sub(r"\w+", lambda name: _PIECE_NAMES[_piece_named(name[0])], spaced)


def read_move(state: State, text: str) -> int:
    """Returns the move that `text` writes, legal or not. Raises NotationError if it writes none."""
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
        cell = step(cell, _DIRECTION_FORMATS.index(f"{before}{{}}{after}"))
    return int(pack(_piece_named(name), cell))


def _piece_named(name: str) -> int:
    if name.lower() not in _PIECE_NUMBERS:
        raise NotationError(f"there is no piece {name!r}")
    return _PIECE_NUMBERS[name.lower()]


# The position as SVG. A point is the complex number x + iy.

_WIDTH, _HEIGHT, _HAND_HEIGHT = 640, 660, 80
_RADIUS = 34.0  # of a tile, until the hive outgrows the picture
_TURN = complex(0.5, math.sqrt(3) / 2)  # by 60°, clockwise on the page
_BOTH_SURROUNDED = "Both queens were surrounded at once."
_INSECTS = ("Ant", "Hopper", "Beetle", "Spider", "Queen")
_COLOURS = (  # by side and kind
    ("#0062a0", "#1d7a34", "#7a3fb0", "#a23b1e", "#a87400"),
    ("#6cc0f5", "#6fd58a", "#cba2f2", "#f59b7e", "#ffd34d"),
)


class HiveRenderer(Renderer):
    """Draws the hive between the two hands. A move is a click on a piece, then on a cell."""

    def render(self, state: State) -> list[Element]:
        shapes = [*_draw_hand(state, 1), *_draw_hive(state), *_draw_hand(state, 0)]
        return [svg.canvas(_WIDTH, _HEIGHT, shapes)]

    def guide(self) -> list[str]:
        return [
            f"Get {self.game.kernels.rules[SURROUND]:.0f} pieces of either colour around the other "
            "queen. Place a piece where it touches only your own, or move one without splitting "
            "the hive. Your queen must be down by your fourth turn, and nothing moves before it.",
            "A queen slides one cell, a spider three, and an ant any number. A beetle steps one "
            "cell and may climb. A grasshopper jumps over a straight line of pieces.",
        ]

    def ending(self, state: State) -> str:
        rules, counts = self.game.kernels.rules, [queen_neighbours(state, side) for side in (0, 1)]
        lost = [name for name, n in zip(HIVE.sides, counts, strict=True) if n >= rules[SURROUND]]
        if lost:
            return f"{lost[0]}'s queen is surrounded." if len(lost) == 1 else _BOTH_SURROUNDED
        if rules[REPETITION] and state[IS_THIRD]:
            return "The same position came up three times."
        verdict = (
            f"where the queen with fewer neighbours wins: White's has {counts[0]}, and "
            f"Black's {counts[1]}"
        )
        return limit_reached(state[PLY], verdict if self.game.outcome(state) else "")

    def click_targets(self, state: State, move: int) -> tuple[str, ...]:
        if move == PASS:
            return ()
        location = int(state[piece := piece_of(move)])
        source = _hand_target(piece) if location == IN_HAND else str(cell_of(location))
        return source, str(cell_of(move))


build_renderer = HiveRenderer


def _hand_target(piece: int) -> str:
    return f"{'wb'[owner(piece)]}{_INSECTS[KIND[piece]]}"


def _draw_hand(state: State, side: int) -> Iterator[Element]:
    own = [piece for piece in range(PIECES) if owner(piece) == side and state[piece] == IN_HAND]
    for kind in range(KINDS):
        if pile := [piece for piece in own if KIND[piece] == kind]:
            x = _WIDTH / 2 + 100 * (2 - kind)
            y = _HAND_HEIGHT / 2 if side else _HEIGHT - _HAND_HEIGHT / 2
            centre = complex(x, y)
            yield from _draw_tile(pile[0], centre, _RADIUS, under=[])
            yield svg.text(f"×{len(pile)}", x + 43, y + 14, 14, fill=svg.FAINT)
            outline = _hexagon(centre, _RADIUS)
            yield svg.click_target(
                _hand_target(pile[0]),
                f"{_PIECE_NAMES[pile[0]]}, in hand",
                "polygon",
                points=outline,
            )


def _draw_hive(state: State) -> Iterator[Element]:
    stacks = defaultdict[int, list[int]](list)
    for piece in sorted(range(PIECES), key=lambda piece: level_of(int(state[piece]))):
        if state[piece] != IN_HAND:
            stacks[cell_of(int(state[piece]))].append(piece)
    centres = _cell_centres(set(stacks))
    points = np.array([*centres.values()])
    low, high = (complex(end(points.real), end(points.imag)) for end in (min, max))
    span = high - low + 2 + 2j
    radius = min(_RADIUS, _WIDTH / span.real, (_HEIGHT - 2 * _HAND_HEIGHT - 10) / span.imag)
    for cell, offset in centres.items():
        centre = complex(_WIDTH, _HEIGHT) / 2 + radius * (offset - (low + high) / 2)
        outline = _hexagon(centre, radius)
        if stack := stacks.get(cell):
            yield from _draw_tile(stack[-1], centre, radius, stack[:-1])
        else:
            yield svg.element("polygon", points=outline, fill="none", stroke="#d4d4d4")
        yield svg.click_target(
            cell, _cell_name(state, cell) or "the middle", "polygon", points=outline
        )


def _cell_centres(occupied: set[int]) -> dict[int, complex]:
    """Returns the centre of each occupied or adjacent cell, in radii.

    The grid is a torus, so the centres are found by walking out from one piece.
    """
    centres, frontier = {min(occupied, default=ORIGIN): 0j}, sorted(occupied)[:1]
    for cell in frontier:
        for direction in range(DIRECTIONS):
            if (adjacent := int(step(cell, direction))) not in centres:
                centres[adjacent] = centres[cell] + math.sqrt(3) * _TURN**direction
                if adjacent in occupied:
                    frontier.append(adjacent)
    return centres


def _draw_tile(piece: int, centre: complex, radius: float, under: list[int]) -> Iterator[Element]:
    side, x, y = owner(piece), centre.real, centre.imag
    ink, fill = _COLOURS[side][KIND[piece]], (svg.PAPER, svg.INK)[side]
    below = " ".join("wb"[owner(each)] + NAMES[each % len(NAMES)][0] for each in under)
    name, note = NAMES[piece % len(NAMES)], f"on {below}" if below else _INSECTS[KIND[piece]]
    yield svg.element("polygon", points=_hexagon(centre, radius), fill=fill, stroke=svg.FAINT)
    yield svg.text(name, x, y - radius / 6, 0.6 * radius, fill=ink, font_weight=700)
    yield svg.text(note, x, y + 0.37 * radius, 0.32 * radius, fill=ink)


def _hexagon(centre: complex, radius: float) -> str:
    corners = (centre + 0.94j * radius * _TURN**turn for turn in range(DIRECTIONS))
    return svg.polygon_points((corner.real, corner.imag) for corner in corners)
