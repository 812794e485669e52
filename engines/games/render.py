"""The interface by which a game draws its positions as SVG, and helpers for drawing.

A click target is a named shape that the page can highlight. A person makes a move by clicking its
targets in order.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from xml.etree.ElementTree import Element

from engines.arrays import State
from engines.games.game import Game

ANYWHERE = "anywhere"  # a click on this target is the move `x,y`, in fractions of its size
INK, PAPER, FAINT = "#1a1a1a", "#fbf8f1", "#6b6b6b"


class Renderer(ABC):
    """Draws the positions of one game, and says where to click for each move."""

    def __init__(self, game: Game) -> None:
        self.game = game

    @abstractmethod
    def render(self, state: State) -> Element:
        """Returns an SVG drawing of `state`."""

    def click_targets(self, state: State, move: int) -> tuple[str, ...]:
        """Returns the names of the targets to click, in order, to make `move` in `state`.

        A move that has no targets, or shares them with another, is chosen by its name.
        """
        return ()

    def name(self, state: State, move: int) -> str | None:
        """Returns a readable name for `move` in `state`, or None if its notation will do."""
        return None


def svg_element(tag: str, *children: Element, **attributes: object) -> Element:
    """Returns an SVG element. An attribute such as `font_size` is written as `font-size`."""
    formatted = {
        key.replace("_", "-"): f"{value:.5g}" if isinstance(value, float) else str(value)
        for key, value in attributes.items()
    }
    element = Element(tag, formatted)
    element.extend(children)
    return element


def click_target(name: object, tag: str, **geometry: object) -> Element:
    """Returns a shape that is transparent until it is highlighted. Draw it on top."""
    return svg_element(tag, data_spot=name, fill="transparent", **geometry)


def svg_text(text: object, x: float, y: float, size: float, **attributes: object) -> Element:
    """Returns `text` centred on (`x`, `y`), in a font of this `size`."""
    defaults = {"text_anchor": "middle", "dominant_baseline": "central", "fill": INK}
    element = svg_element("text", x=x, y=y, font_size=size, **defaults | attributes)
    element.text = str(text)
    return element


def polygon_points(corners: Iterable[Iterable[float]]) -> str:
    """Formats (x, y) `corners` as a polygon's `points` attribute."""
    return " ".join(",".join(f"{each:.1f}" for each in corner) for corner in corners)


def svg_canvas(width: float, height: float, shapes: Iterable[Element]) -> Element:
    """Returns the root element of a drawing of `shapes`."""
    box = f"0 0 {width:g} {height:g}"
    return svg_element("svg", *shapes, xmlns="http://www.w3.org/2000/svg", viewBox=box)
