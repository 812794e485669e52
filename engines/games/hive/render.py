"""Draws a hive, with the empty cells round it and each side's hand."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import TypeAlias
from xml.etree.ElementTree import Element

import numpy as np

from engines.arrays import State
from engines.games.game import Game
from engines.games.hive import PIECES
from engines.games.hive.state import (
    DIRECTIONS,
    IN_HAND,
    KIND,
    KINDS,
    NAMES,
    ORIGIN,
    PASS,
    cell_of,
    level_of,
    owner,
    piece_of,
    step,
)
from engines.games.render import (
    FAINT,
    INK,
    PAPER,
    Renderer,
    click_target,
    polygon_points,
    svg_canvas,
    svg_element,
    svg_text,
)

_Point: TypeAlias = complex
_WIDTH, _HEIGHT, _HAND = 640, 660, 80
_RADIUS = 34.0  # of a tile, until the hive outgrows the picture
_TURN = complex(0.5, math.sqrt(3) / 2)  # by 60°, clockwise on the page
_INSECTS = ("Ant", "Hopper", "Beetle", "Spider", "Queen")
_COLOURS = (  # by side and kind
    ("#0062a0", "#1d7a34", "#7a3fb0", "#a23b1e", "#a87400"),
    ("#6cc0f5", "#6fd58a", "#cba2f2", "#f59b7e", "#ffd34d"),
)


class HiveRenderer(Renderer):
    def render(self, state: State) -> Element:
        return svg_canvas(_WIDTH, _HEIGHT, [*_hand(state, 1), *_hive(state), *_hand(state, 0)])

    def click_targets(self, state: State, move: int) -> tuple[str, ...]:
        if move == PASS:
            return ()
        place = int(state[piece := piece_of(move)])
        source = _in_hand(piece) if place == IN_HAND else str(cell_of(place))
        return source, str(cell_of(move))


def build_renderer(game: Game) -> Renderer:
    return HiveRenderer()


def _in_hand(piece: int) -> str:
    return f"{'wb'[owner(piece)]}{_INSECTS[KIND[piece]]}"


def _hand(state: State, side: int) -> Iterator[Element]:
    own = [piece for piece in range(PIECES) if owner(piece) == side and state[piece] == IN_HAND]
    for kind in range(KINDS):
        if pile := [piece for piece in own if KIND[piece] == kind]:
            x, y = _WIDTH / 2 + 100 * (2 - kind), _HAND / 2 if side else _HEIGHT - _HAND / 2
            yield from _tile(pile[0], complex(x, y), _RADIUS)
            yield svg_text(f"×{len(pile)}", x + 43, y + 14, 14, fill=FAINT)
            yield click_target(
                _in_hand(pile[0]), "polygon", points=_hexagon(complex(x, y), _RADIUS)
            )


def _hive(state: State) -> Iterator[Element]:
    stacks = defaultdict[int, list[int]](list)
    for piece in sorted(range(PIECES), key=lambda piece: level_of(int(state[piece]))):
        if state[piece] != IN_HAND:
            stacks[cell_of(int(state[piece]))].append(piece)
    places = _unwrapped(set(stacks))
    points = np.array([*places.values()])
    low, high = (complex(end(points.real), end(points.imag)) for end in (min, max))
    span = high - low + 2 + 2j
    radius = min(_RADIUS, _WIDTH / span.real, (_HEIGHT - 2 * _HAND - 10) / span.imag)
    for cell, place in places.items():
        at = complex(_WIDTH, _HEIGHT) / 2 + radius * (place - (low + high) / 2)
        if stack := stacks.get(cell):
            yield from _tile(stack[-1], at, radius, stack[:-1])
        else:
            yield svg_element("polygon", points=_hexagon(at, radius), fill="none", stroke="#d4d4d4")
        yield click_target(cell, "polygon", points=_hexagon(at, radius))


def _unwrapped(occupied: set[int]) -> dict[int, _Point]:
    """The grid is a torus, so places are found by walking out from one piece. In radii."""
    places, frontier = {min(occupied, default=ORIGIN): 0j}, sorted(occupied)[:1]
    for cell in frontier:
        for direction in range(DIRECTIONS):
            if (beside := int(step(cell, direction))) not in places:
                places[beside] = places[cell] + math.sqrt(3) * _TURN**direction
                frontier += [beside] * (beside in occupied)
    return places


def _tile(piece: int, at: _Point, radius: float, under: list[int] | None = None) -> list[Element]:
    side, x, y = owner(piece), at.real, at.imag
    ink = _COLOURS[side][KIND[piece]]
    below = " ".join("wb"[owner(each)] + NAMES[each % len(NAMES)][0] for each in under or ())
    note = f"on {below}" if below else _INSECTS[KIND[piece]]
    return [
        svg_element("polygon", points=_hexagon(at, radius), fill=(PAPER, INK)[side], stroke=FAINT),
        svg_text(
            NAMES[piece % len(NAMES)], x, y - radius / 6, 0.6 * radius, fill=ink, font_weight=700
        ),
        svg_text(note, x, y + 0.37 * radius, 0.32 * radius, fill=ink),
    ]


def _hexagon(at: _Point, radius: float) -> str:
    corners = (at + 0.94j * radius * _TURN**turn for turn in range(DIRECTIONS))
    return polygon_points((corner.real, corner.imag) for corner in corners)
