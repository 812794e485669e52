"""Draws a draft: the two boards front to front, and below each its side's deck."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from engines.arrays import State
from engines.games.draft import DRAFT, LANE_LENGTH, LANES, PLIES
from engines.games.draft.notation import DraftNotation
from engines.games.draft.roster import COLUMNS, DECK_SIZE
from engines.games.draft.rules import final_health
from engines.games.draft.state import CELLS, PLY, ROUNDS, USED, placement, unit_offset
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

_CELL, _GAP, _TOP = 72, 36, 30  # a cell's side, the gap between boards, and the top margin
_BOARD = LANE_LENGTH * _CELL  # a board's width
_CARD_WIDTH, _CARD_HEIGHT, _CARDS_PER_ROW = _BOARD / 3, 66, 3
_DECKS_TOP = _TOP + LANES * _CELL + 36
_FILLS = {
    "attacker": "#f6c9b3",
    "defender": "#bcdcf0",
    "magician": "#ddc9f0",
    "supporter": "#c3e6c5",
}
_POWERS = ("attack", "boost", "guard", "heal")


class DraftRenderer(Renderer):
    """Draws the boards and the decks. A move is a click on a card, then on a cell."""

    def __init__(self, game: Game) -> None:
        super().__init__(game)
        assert isinstance(game.notation, DraftNotation)
        self._character, self._rounds = game.notation.character, int(game.kernels.rules[ROUNDS])

    def render(self, state: State) -> Element:
        shapes = [*self._draw_boards(state), *self._draw_deck(state, 0), *self._draw_deck(state, 1)]
        return svg_canvas(
            2 * _BOARD + _GAP, _DECKS_TOP + DECK_SIZE // _CARDS_PER_ROW * _CARD_HEIGHT, shapes
        )

    def click_targets(self, state: State, move: int) -> tuple[str, ...]:
        side, (slot, cell) = state[PLY] & 1, divmod(move, CELLS)
        return f"card-{side}-{slot}", f"cell-{side}-{cell}"

    def _draw_boards(self, state: State) -> Iterator[Element]:
        """Draws both boards. After the last move, units show their health after the battle."""
        placements = (placement(state, ply) for ply in range(state[PLY]))
        units = {(ply & 1, cell): unit for ply, (unit, cell) in enumerate(placements)}
        final = final_health(state, self._rounds) if state[PLY] == PLIES else None
        for lane, letter in enumerate("abc"):
            yield svg_text(letter, _BOARD + _GAP / 2, _TOP + (lane + 0.5) * _CELL, 16, fill=FAINT)
        for side, name in enumerate(DRAFT.sides):
            yield svg_text(name, side * (_BOARD + _GAP) + _BOARD / 2, _TOP / 2, 17, font_weight=700)
            for cell in range(CELLS):
                lane, depth = divmod(cell, LANE_LENGTH)
                x = _BOARD + _GAP + depth * _CELL if side else _BOARD - (depth + 1) * _CELL
                y, middle = _TOP + lane * _CELL, x + _CELL / 2
                box = {"x": x + 2, "y": y + 2, "width": _CELL - 4, "height": _CELL - 4, "rx": 5}
                yield svg_element("rect", fill=PAPER, stroke="#d4d4d4", **box)
                if lane == LANES - 1:
                    yield svg_text(depth + 1, middle, y + _CELL + 12, 14, fill=FAINT)
                if (side, cell) in units:
                    row = self._character(state, units[side, cell])
                    health = row["health"] if final is None else max(0, final[side * CELLS + cell])
                    yield svg_element(
                        "g",
                        svg_element("rect", fill=_FILLS[str(row["class"])], **box),
                        svg_text(_truncate(row["name"], 10), middle, y + 26, 11.5),
                        svg_text(f"♥ {health}", middle, y + 46, 13),
                        opacity=1 if health else 0.35,
                    )
                yield click_target(f"cell-{side}-{cell}", "rect", **box)

    def _draw_deck(self, state: State, side: int) -> Iterator[Element]:
        for slot in range(DECK_SIZE):
            character = self._character(state, unit_offset(side, slot))
            row, column = divmod(slot, _CARDS_PER_ROW)
            x, y = side * (_BOARD + _GAP) + column * _CARD_WIDTH, _DECKS_TOP + row * _CARD_HEIGHT
            box = {"x": x + 2, "y": y + 2, "width": _CARD_WIDTH - 4, "height": _CARD_HEIGHT - 4}
            middle = x + _CARD_WIDTH / 2
            yield svg_element(
                "g",
                svg_element("rect", fill=_FILLS[str(character["class"])], rx=5, **box),
                svg_text(_truncate(character["name"], 16), middle, y + 16, 13, font_weight=700),
                svg_text(
                    f"♥ {character['health']}  {_first_power(character)}", middle, y + 34, 11.5
                ),
                svg_text(_tactics(character), middle, y + 50, 11.5),
                opacity=0.25 if state[USED + side] >> slot & 1 else 1,
            )
            card = click_target(f"card-{side}-{slot}", "rect", rx=5, **box)
            card.append(tip := svg_element("title"))
            tip.text = ", ".join(f"{key}: {value}" for key, value in character.items())
            yield card


build_renderer = DraftRenderer


def _first_power(character: Values) -> str:
    """Describes the first of a character's powers that is not zero."""
    return next((f"{key} {character[key]:g}" for key in _POWERS if character[key]), "")


def _tactics(character: Values) -> str:
    """Describes how a character's target, area and taunt differ from the defaults."""
    unusual = [
        str(character[key]) for key in ("target", "area") if character[key] != COLUMNS[key].default
    ]
    if character["taunt"]:
        unusual.append("taunt")
    return ", ".join(unusual).replace("_", " ")


def _truncate(name: object, length: int) -> str:
    return text if len(text := str(name)) <= length else f"{text[: length - 1]}…"
