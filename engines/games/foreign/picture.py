"""Draws a foreign game as the text that it shows. Its moves are chosen by name."""

from xml.etree.ElementTree import Element

from engines.arrays import State
from engines.games.foreign.functions import Functions
from engines.games.foreign.rules import bridge_to
from engines.games.picture import Artist, canvas, label

_SIZE, _LETTER, _LINE = 20, 12.1, 26
_MOST_LINES, _MOST_LETTERS = 100, 200


class TextArtist(Artist):
    def __init__(self, game: Functions) -> None:
        self._game, self._own = game, bridge_to(game).own_state

    def picture(self, state: State) -> Element:
        shown = str(self._game.show(self._own(state))).expandtabs().splitlines()[:_MOST_LINES]
        lines = ["".join(map(_drawable, line[:_MOST_LETTERS])) for line in shown]
        style = {"text_anchor": "start", "font_family": "monospace"}
        texts = (label(x, _SIZE, (n + 1) * _LINE, _SIZE, **style) for n, x in enumerate(lines))
        width = _LETTER * max(map(len, lines), default=0) + 2 * _SIZE
        return canvas(width, (len(lines) + 1) * _LINE, texts)

    def spots(self, state: State, move: int) -> tuple[str, ...]:
        return ()

    def name(self, state: State, move: int) -> str | None:
        return self._game.move_name(self._own(state), move) if self._game.move_name else None


def _drawable(letter: str) -> str:
    """SVG would close up spaces, and cannot hold a control character."""
    return letter if letter.isprintable() and letter != " " else "\N{NO-BREAK SPACE}"
