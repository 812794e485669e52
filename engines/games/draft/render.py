"""Draws a draft: the two boards front to front, and below each its side's deck."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from engines.arrays import State
from engines.games.draft import LANE_LENGTH, LANES, PLIES
from engines.games.draft.notation import DraftNotation
from engines.games.draft.roster import COLUMNS, DECK_SIZE
from engines.games.draft.rules import survivors
from engines.games.draft.state import CELLS, COUNT, ROUNDS, USED, character, placed
from engines.games.game import Game
from engines.games.render import (
    FAINT,
    PAPER,
    Renderer,
    click_target,
    svg_canvas,
    svg_element,
    svg_text,
)
from engines.settings import Values

_CELL, _GAP, _TOP = 72, 36, 30
_HALF = LANE_LENGTH * _CELL
_CARD_WIDTH, _CARD_HEIGHT, _ABREAST = _HALF / 3, 66, 3
_DECKS_TOP = _TOP + LANES * _CELL + 36
_FILLS = {
    "attacker": "#f6c9b3",
    "defender": "#bcdcf0",
    "magician": "#ddc9f0",
    "supporter": "#c3e6c5",
}
_POWERS = ("attack", "boost", "guard", "heal")


class DraftRenderer(Renderer):
    def __init__(self, game: Game) -> None:
        assert isinstance(game.notation, DraftNotation)
        self._known, self._rounds = game.notation.character, int(game.kernels.rules[ROUNDS])

    def render(self, state: State) -> Element:
        shapes = [*self._boards(state), *self._deck(state, 0), *self._deck(state, 1)]
        return svg_canvas(
            2 * _HALF + _GAP, _DECKS_TOP + DECK_SIZE // _ABREAST * _CARD_HEIGHT, shapes
        )

    def click_targets(self, state: State, move: int) -> tuple[str, ...]:
        side, (slot, cell) = state[COUNT] & 1, divmod(move, CELLS)
        return f"card-{side}-{slot}", f"cell-{side}-{cell}"

    def _boards(self, state: State) -> Iterator[Element]:
        """After the last move, a unit has the health that the battle left it."""
        units = {
            (ply & 1, placed(state, ply)[1]): placed(state, ply)[0] for ply in range(state[COUNT])
        }
        left = survivors(state, self._rounds) if state[COUNT] == PLIES else None
        for lane in range(LANES):
            yield svg_text(
                "abc"[lane], _HALF + _GAP / 2, _TOP + (lane + 0.5) * _CELL, 16, fill=FAINT
            )
        for side, name in enumerate(("First", "Second")):
            yield svg_text(name, side * (_HALF + _GAP) + _HALF / 2, _TOP / 2, 17, font_weight=700)
            for cell in range(CELLS):
                lane, depth = divmod(cell, LANE_LENGTH)
                x = _HALF + _GAP + depth * _CELL if side else _HALF - (depth + 1) * _CELL
                y = _TOP + lane * _CELL
                box = {"x": x + 2, "y": y + 2, "width": _CELL - 4, "height": _CELL - 4, "rx": 5}
                yield svg_element("rect", fill=PAPER, stroke="#d4d4d4", **box)
                if lane == LANES - 1:
                    yield svg_text(depth + 1, x + _CELL / 2, y + _CELL + 12, 14, fill=FAINT)
                if (side, cell) in units:
                    who = self._known(state, units[side, cell])
                    health = who["health"] if left is None else max(0, left[side * CELLS + cell])
                    body = svg_element("rect", fill=_FILLS[str(who["class"])], **box)
                    name_line = svg_text(_cut(who["name"], 10), x + _CELL / 2, y + 26, 11.5)
                    health_line = svg_text(f"♥ {health}", x + _CELL / 2, y + 46, 13)
                    yield svg_element(
                        "g", body, name_line, health_line, opacity=1 if health else 0.35
                    )
                yield click_target(f"cell-{side}-{cell}", "rect", **box)

    def _deck(self, state: State, side: int) -> Iterator[Element]:
        for slot in range(DECK_SIZE):
            who, (row, column) = self._known(state, character(side, slot)), divmod(slot, _ABREAST)
            x, y = side * (_HALF + _GAP) + column * _CARD_WIDTH, _DECKS_TOP + row * _CARD_HEIGHT
            box = {"x": x + 2, "y": y + 2, "width": _CARD_WIDTH - 4, "height": _CARD_HEIGHT - 4}
            middle = x + _CARD_WIDTH / 2
            yield svg_element(
                "g",
                svg_element("rect", fill=_FILLS[str(who["class"])], rx=5, **box),
                svg_text(_cut(who["name"], 16), middle, y + 16, 13, font_weight=700),
                svg_text(f"♥ {who['health']}  {_told(who, _POWERS)}", middle, y + 34, 11.5),
                svg_text(_manner(who), middle, y + 50, 11.5),
                opacity=0.25 if state[USED + side] >> slot & 1 else 1,
            )
            card = click_target(f"card-{side}-{slot}", "rect", rx=5, **box)
            card.append(tip := svg_element("title"))
            tip.text = ", ".join(f"{key}: {value}" for key, value in who.items())
            yield card


def build_renderer(game: Game) -> Renderer:
    return DraftRenderer(game)


def _told(who: Values, keys: tuple[str, ...]) -> str:
    """The first that it has."""
    return next((f"{key} {who[key]:g}" for key in keys if who[key]), "")


def _manner(who: Values) -> str:
    unusual = [str(who[key]) for key in ("target", "area") if who[key] != COLUMNS[key].default]
    return ", ".join([*unusual, *["taunt"] * bool(who["taunt"])]).replace("_", " ")


def _cut(name: object, letters: int) -> str:
    return text if len(text := str(name)) <= letters else f"{text[: letters - 1]}…"
