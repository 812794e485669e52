"""The draft as text and as SVG.

A move is `pikeman@b1`. A position is `DECK / DECK / MOVES`, and a deck is fifteen names.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from xml.etree.ElementTree import Element

import numpy as np

from engines.arrays import State
from engines.games import svg
from engines.games.display import NotationError, Renderer, quoted
from engines.games.draft import (
    CLASSES,
    COLUMNS,
    DECK_SIZE,
    DRAFT,
    LANE_LENGTH,
    LANES,
    PLIES,
    DraftRules,
    key_of,
)
from engines.games.draft.rules import (
    CELLS,
    DECKS,
    OCCUPIED,
    PLY,
    ROUNDS,
    STATE_SIZE,
    USED,
    final_health,
    placement,
    stats_of,
    unit_key,
    unit_offset,
)
from engines.games.game import Game
from engines.settings import Values, settings_from
from engines.tables import identifier

_LANES = "abc"
_MOVE = re.compile(r"(.+?)\s*@\s*([a-c])([1-6])", re.IGNORECASE)


class DraftNotation:
    """Reads and writes positions and moves by the names of one roster's characters."""

    def __init__(self, characters: Sequence[Values]) -> None:
        self._characters = characters

    def parse_position(self, game: Game, text: str) -> State:
        parts = [part.split() for part in re.split(r"\s/(?!\S)", text)]
        if len(parts) not in (2, 3):
            raise NotationError(f"{quoted(text)} is not a position; write DECK / DECK / MOVES")
        state = np.zeros(STATE_SIZE, np.int32)
        state[DECKS:] = stats_of([*self._deck(parts[0]), *self._deck(parts[1])]).ravel()
        return game.replay(parts[2] if parts[2:] else [], state)

    def parse_move(self, game: Game, state: State, text: str) -> int:
        if state[PLY] == PLIES:
            raise NotationError(f"{quoted(text)} cannot be played; the game is over")
        if not (found := _MOVE.fullmatch(text.strip().removesuffix(","))):
            raise NotationError(f"{quoted(text)} is not a move; write a name, @, and a1 to c6")
        side, name = state[PLY] & 1, found[1]
        cell = _LANES.index(found[2].lower()) * LANE_LENGTH + int(found[3]) - 1
        deck = [unit_key(state, unit_offset(side, slot)) for slot in range(DECK_SIZE)]
        if key_of(name) not in deck:
            raise NotationError(f"{quoted(name)} is not in the deck of the side to move")
        if state[USED + side] >> (slot := deck.index(key_of(name))) & 1:
            raise NotationError(f"{quoted(name)} has been placed already")
        if state[OCCUPIED + side] >> cell & 1:
            raise NotationError(f"{quoted(text)} cannot be played; the cell is occupied")
        return slot * CELLS + cell

    def format_move(self, state: State, move: int) -> str:
        slot, cell = divmod(int(move), CELLS)
        name = self.character(state, unit_offset(state[PLY] & 1, slot))["name"]
        return f"{identifier(str(name))}@{_LANES[cell // LANE_LENGTH]}{cell % LANE_LENGTH + 1}"

    def character(self, state: State, unit: int) -> Values:
        """Returns the roster's row for a `unit` of `state`."""
        return self._by_key[unit_key(state, unit)]

    def _deck(self, names: list[str]) -> list[Values]:
        deck: dict[int, Values] = {}
        for name in (n if key_of(n) in self._by_key else n.removesuffix(",") for n in names):
            if key_of(name) not in self._by_key:
                raise NotationError(f"the roster has no {quoted(name)}; write a space in one as _")
            if key_of(name) in deck:
                raise NotationError(f"{quoted(name)} is twice in one deck")
            deck[key_of(name)] = self._by_key[key_of(name)]
        if len(deck) != DECK_SIZE:
            raise NotationError(f"a deck has {len(deck)} characters, but needs {DECK_SIZE}")
        return list(deck.values())

    @cached_property
    def _by_key(self) -> dict[int, Values]:
        return {key_of(each["name"]): each for each in self._characters}


def build_notation(values: Values) -> DraftNotation:
    """Returns the notation for the roster in `values`."""
    return DraftNotation(settings_from(DraftRules, values).characters)


# The position as SVG.

_CELL, _GAP, _TOP = 72, 36, 30  # a cell's side, the gap between boards, and the top margin
_BOARD = LANE_LENGTH * _CELL  # a board's width
_CARD_WIDTH, _CARD_HEIGHT, _CARDS_PER_ROW = _BOARD / 3, 66, 3
_DECKS_TOP = _TOP + LANES * _CELL + 36
_FILLS = dict(zip(CLASSES, ("#f6c9b3", "#bcdcf0", "#ddc9f0", "#c3e6c5"), strict=True))
_POWERS = ("attack", "boost", "guard", "heal")


class DraftRenderer(Renderer):
    """Draws the boards front to front, over the decks. A move is a click on a card, then a cell."""

    def __init__(self, game: Game) -> None:
        super().__init__(game)
        assert isinstance(game.notation, DraftNotation)
        self._character, self._rounds = game.notation.character, int(game.kernels.rules[ROUNDS])

    def render(self, state: State) -> Element:
        shapes = [*self._draw_boards(state), *self._draw_deck(state, 0), *self._draw_deck(state, 1)]
        height = _DECKS_TOP + DECK_SIZE // _CARDS_PER_ROW * _CARD_HEIGHT
        return svg.canvas(2 * _BOARD + _GAP, height, shapes)

    def click_targets(self, state: State, move: int) -> tuple[str, ...]:
        side, (slot, cell) = state[PLY] & 1, divmod(move, CELLS)
        return f"card-{side}-{slot}", f"cell-{side}-{cell}"

    def _draw_boards(self, state: State) -> Iterator[Element]:
        """Draws both boards. After the last move, units show their health after the battle."""
        placements = (placement(state, ply) for ply in range(state[PLY]))
        units = {(ply & 1, cell): unit for ply, (unit, cell) in enumerate(placements)}
        final = final_health(state, self._rounds) if state[PLY] == PLIES else None
        for lane, letter in enumerate("abc"):
            y = _TOP + (lane + 0.5) * _CELL
            yield svg.text(letter, _BOARD + _GAP / 2, y, 16, fill=svg.FAINT)
        for side, name in enumerate(DRAFT.sides):
            yield svg.text(name, side * (_BOARD + _GAP) + _BOARD / 2, _TOP / 2, 17, font_weight=700)
            for cell in range(CELLS):
                lane, depth = divmod(cell, LANE_LENGTH)
                x = _BOARD + _GAP + depth * _CELL if side else _BOARD - (depth + 1) * _CELL
                y, middle = _TOP + lane * _CELL, x + _CELL / 2
                box = {"x": x + 2, "y": y + 2, "width": _CELL - 4, "height": _CELL - 4, "rx": 5}
                yield svg.element("rect", fill=svg.PAPER, stroke="#d4d4d4", **box)
                if lane == LANES - 1:
                    yield svg.text(depth + 1, middle, y + _CELL + 12, 14, fill=svg.FAINT)
                if (side, cell) in units:
                    row = self._character(state, units[side, cell])
                    health = row["health"] if final is None else max(0, final[side * CELLS + cell])
                    yield svg.element(
                        "g",
                        svg.element("rect", fill=_FILLS[str(row["class"])], **box),
                        svg.text(_truncate(row["name"], 10), middle, y + 26, 11.5),
                        svg.text(f"♥ {health}", middle, y + 46, 13),
                        opacity=1 if health else 0.35,
                    )
                yield svg.click_target(f"cell-{side}-{cell}", "rect", **box)

    def _draw_deck(self, state: State, side: int) -> Iterator[Element]:
        for slot in range(DECK_SIZE):
            character = self._character(state, unit_offset(side, slot))
            row, column = divmod(slot, _CARDS_PER_ROW)
            x, y = side * (_BOARD + _GAP) + column * _CARD_WIDTH, _DECKS_TOP + row * _CARD_HEIGHT
            box = {"x": x + 2, "y": y + 2, "width": _CARD_WIDTH - 4, "height": _CARD_HEIGHT - 4}
            middle = x + _CARD_WIDTH / 2
            stats = f"♥ {character['health']}  {_first_power(character)}"
            yield svg.element(
                "g",
                svg.element("rect", fill=_FILLS[str(character["class"])], rx=5, **box),
                svg.text(_truncate(character["name"], 16), middle, y + 16, 13, font_weight=700),
                svg.text(stats, middle, y + 34, 11.5),
                svg.text(_tactics(character), middle, y + 50, 11.5),
                opacity=0.25 if state[USED + side] >> slot & 1 else 1,
            )
            card = svg.click_target(f"card-{side}-{slot}", "rect", rx=5, **box)
            card.append(tip := svg.element("title"))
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
