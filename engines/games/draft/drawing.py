"""The draft as SVG, with a key to its cards and an account of its battle."""

import textwrap
from collections.abc import Callable, Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from engines.arrays import State
from engines.games import svg
from engines.games.display import Renderer
from engines.games.draft import CLASSES, COLUMNS, DECK_SIZE, DRAFT, LANE_LENGTH, LANES, PLIES
from engines.games.draft.rules import (
    CELLS,
    PER_MILLE,
    PLY,
    ROUNDS,
    USED,
    final_health,
    placement,
    unit_offset,
)
from engines.games.game import Game
from engines.settings import Values

LANE_NAMES = "abc"

_CELL, _LANE_LABEL, _TOP = 70, 16, 30  # a cell's side, the room for a lane's name, the top margin
_WIDTH = LANE_LENGTH * _CELL + _LANE_LABEL
_DECK_TOP = _TOP + LANES * _CELL + 26
_CARDS_PER_ROW, _CARD_LETTERS = 3, 18
_CARD_WIDTH = _WIDTH / _CARDS_PER_ROW
_FONT_SIZE, _LINE_HEIGHT = 13.5, 16  # which a phone can still show
_FILLS = dict(zip(CLASSES, ("#f6c9b3", "#bcdcf0", "#ddc9f0", "#c3e6c5"), strict=True))
_POWERS = {"attack": "g", "defence": ".0%", "boost": ".0%", "guard": ".0%", "heal": "g"}  # formats
_NO_BREAK = "\N{NO-BREAK SPACE}"
_KEY = (
    "♥ is health. An orange card is an attacker, a blue one a defender, a purple one a magician, "
    "and a green one a supporter. Supporters help their own side, and the rest attack.",
    "An attack takes that much health, less the victim's defence. It aims at the front enemy in "
    "its own lane, or else in the next lane down that has one. With skip it aims at the second, "
    "and with back at the last. A defender with taunt draws all attacks but a magician's, once it "
    "has acted.",
    "A supporter's boost adds to its friends' attacks and its guard to their defence, until the "
    "round ends. Its heal gives health back.",
    "A card's area lies around its victim, or around the supporter. Line 2 and line 3 go on "
    "towards the back, column covers all three lanes, cross adds the four cells beside, x the four "
    "diagonal ones, and square all eight.",
)


class _Unit(NamedTuple):
    """A character that has been placed."""

    side: int
    cell: int
    turn: int  # in its side's order, from 1
    character: Values
    health: int


def cell_name(cell: int) -> str:
    """Returns the name of a `cell` of either board, such as `b1`."""
    return f"{LANE_NAMES[cell // LANE_LENGTH]}{cell % LANE_LENGTH + 1}"


class DraftRenderer(Renderer):
    """Draws each side's board over its deck. A move is a click on a card, and then on a cell."""

    def __init__(self, game: Game, character: Callable[[State, int], Values]) -> None:
        """Draws `game`, where `character` gives the roster's row for a unit of a state."""
        super().__init__(game)
        self._character, self._rounds = character, int(game.kernels.rules[ROUNDS])

    def render(self, state: State) -> list[Element]:
        units = self._units(state, self._rounds if state[PLY] == PLIES else 0)
        decks = [
            [self._character(state, unit_offset(side, slot)) for slot in range(DECK_SIZE)]
            for side in (0, 1)
        ]
        lines = max(len(_card_lines(character)) for deck in decks for character in deck)
        card_height = lines * _LINE_HEIGHT + 12
        height = _DECK_TOP + DECK_SIZE // _CARDS_PER_ROW * card_height
        drawings = []
        for side, deck in enumerate(decks):
            cards = _draw_deck(side, deck, state[USED + side], card_height)
            drawings.append(svg.canvas(_WIDTH, height, [*_draw_board(side, units), *cards]))
        return drawings

    def click_targets(self, state: State, move: int) -> tuple[str, ...]:
        side, (slot, cell) = state[PLY] & 1, divmod(move, CELLS)
        return f"card-{side}-{slot}", f"cell-{side}-{cell}"

    def guide(self) -> list[str]:
        goal = (
            f"Place {PLIES // 2} of your cards on your board, where column 1 is the front. They "
            f"then fight for {self._rounds} rounds, in the order that you placed them. Each scores "
            "the share of its health that is left, and the higher total wins."
        )
        return [goal, *_KEY]

    def commentary(self, state: State) -> list[str]:
        if state[PLY] < PLIES:
            return [f"Cards still to place, by both sides: {PLIES - state[PLY]}."]
        lines, before = [], self._units(state, 0)
        for number in range(1, self._rounds + 1):
            if (after := self._units(state, number)) == before:
                continue
            fallen = [
                f"{DRAFT.sides[new.side]}'s {new.character['name']}"
                for old, new in zip(before, after, strict=True)
                if old.health and not new.health
            ]
            losses = f" Fallen: {', '.join(fallen)}." if fallen else ""
            lines.append(f"After round {number}, {_format_scores(after)}.{losses}")
            before = after
        return lines

    def ending(self, state: State) -> str:
        return f"After the battle, {_format_scores(self._units(state, self._rounds))}."

    def _units(self, state: State, rounds: int) -> list[_Unit]:
        """Returns the placed units of `state`, after so many `rounds` of their battle."""
        health, units = final_health(state, rounds), []
        for ply in range(state[PLY]):
            (unit, cell), (turn, side) = placement(state, ply), divmod(ply, 2)
            left = int(health[side * CELLS + cell])
            units.append(_Unit(side, int(cell), turn + 1, self._character(state, unit), left))
        return units


def _format_scores(units: list[_Unit]) -> str:
    totals = [0, 0]
    for unit in units:  # rounded up, as the rules do
        totals[unit.side] += -(-PER_MILLE * unit.health // int(unit.character["health"]))
    first, second = (f"{total / PER_MILLE:.3f}" for total in totals)
    return f"{DRAFT.sides[0]} scores {first} and {DRAFT.sides[1]} {second}"


def _draw_board(side: int, units: list[_Unit]) -> Iterator[Element]:
    """Draws the board of one `side`, with its front towards the other's."""
    own = {unit.cell: unit for unit in units if unit.side == side}
    yield svg.text(DRAFT.sides[side], _WIDTH / 2, _TOP / 2, 17, font_weight=700)
    for lane, letter in enumerate(LANE_NAMES):
        x = _LANE_LABEL / 2 if side else _WIDTH - _LANE_LABEL / 2
        yield svg.text(letter, x, _TOP + (lane + 0.5) * _CELL, 16, fill=svg.FAINT)
    for cell in range(CELLS):
        lane, depth = divmod(cell, LANE_LENGTH)
        x = _LANE_LABEL + depth * _CELL if side else (LANE_LENGTH - 1 - depth) * _CELL
        y, middle = _TOP + lane * _CELL, x + _CELL / 2
        box = {"x": x + 1, "y": y + 1, "width": _CELL - 2, "height": _CELL - 2, "rx": 5}
        yield svg.element("rect", fill=svg.PAPER, stroke="#d4d4d4", **box)
        if lane == LANES - 1:
            yield svg.text(depth + 1, middle, y + _CELL + 12, 14, fill=svg.FAINT)
        if unit := own.get(cell):
            lines = [f"#{unit.turn}", _truncate(unit.character["name"], 8), f"♥ {unit.health}"]
            yield svg.element(
                "g",
                svg.element("rect", fill=_FILLS[str(unit.character["class"])], **box),
                *_draw_lines(lines, middle, y + 19, bold=None),
                opacity=1 if unit.health else 0.35,
            )
        yield svg.click_target(f"cell-{side}-{cell}", cell_name(cell), "rect", **box)


def _draw_deck(side: int, deck: list[Values], used: int, height: float) -> Iterator[Element]:
    """Draws the cards of one `side`, each of this `height`. Those in the bit set `used` fade."""
    for slot, character in enumerate(deck):
        row, column = divmod(slot, _CARDS_PER_ROW)
        x, y = column * _CARD_WIDTH, _DECK_TOP + row * height
        box = {"x": x + 2, "y": y + 2, "width": _CARD_WIDTH - 4, "height": height - 4, "rx": 5}
        yield svg.element(
            "g",
            svg.element("rect", fill=_FILLS[str(character["class"])], **box),
            *_draw_lines(_card_lines(character), x + _CARD_WIDTH / 2, y + 14, bold=0),
            opacity=0.45 if used >> slot & 1 else 1,
        )
        label = ", ".join(map(str, [character["name"], character["class"], *_traits(character)]))
        card = svg.click_target(f"card-{side}-{slot}", label, "rect", **box)
        card.append(tip := svg.element("title"))
        tip.text = label
        yield card


def _draw_lines(lines: list[str], x: float, y: float, *, bold: int | None) -> Iterator[Element]:
    for number, line in enumerate(lines):
        weight = 700 if number == bold else 400
        yield svg.text(line, x, y + number * _LINE_HEIGHT, _FONT_SIZE, font_weight=weight)


def _card_lines(character: Values) -> list[str]:
    traits = ", ".join(trait.replace(" ", _NO_BREAK) for trait in _traits(character))
    lines = textwrap.wrap(traits, _CARD_LETTERS, break_long_words=False)
    return [_truncate(character["name"], 15), *(line.rstrip(",") for line in lines)]


def _traits(character: Values) -> Iterator[str]:
    """Yields a character's health, and all else in which it differs from the defaults."""
    yield f"♥ {character['health']}"
    for power, form in _POWERS.items():
        if character[power]:
            yield f"{power} {character[power]:{form}}"
    for key in ("target", "area"):
        if character[key] != COLUMNS[key].default:
            yield str(character[key]).replace("_", " ")
    if character["taunt"]:
        yield "taunt"


def _truncate(name: object, length: int) -> str:
    return text if len(text := str(name)) <= length else f"{text[: length - 1]}…"
