"""How a game draws itself as SVG, and says where to click.

A *spot* is a named shape that can be clicked or lit. A move is made by clicking its spots in order.
"""

from collections.abc import Iterable
from typing import Protocol
from xml.etree.ElementTree import Element

from engines.arrays import State

ANYWHERE = "anywhere"  # a click on this spot is the move `x,y`, in shares of its width and height
INK, PAPER, FAINT = "#1a1a1a", "#fbf8f1", "#6b6b6b"


class Renderer(Protocol):
    def render(self, state: State) -> Element: ...

    def click_targets(self, state: State, move: int) -> tuple[str, ...]:
        """A move that has none, or shares them with another, is chosen by its name."""

    def name(self, state: State, move: int) -> str | None:
        """For people, where its notation is not."""
        return None


def svg_element(tag: str, *children: Element, **attributes: object) -> Element:
    """`font_size` is written font-size."""
    written = {
        key.replace("_", "-"): f"{value:.5g}" if isinstance(value, float) else str(value)
        for key, value in attributes.items()
    }
    element = Element(tag, written)
    element.extend(children)
    return element


def click_target(name: object, tag: str, **geometry: object) -> Element:
    """It is unseen until it is lit, so it goes on top."""
    return svg_element(tag, data_spot=name, fill="transparent", **geometry)


def svg_text(words: object, x: float, y: float, size: float, **attributes: object) -> Element:
    usual = {"text_anchor": "middle", "dominant_baseline": "central", "fill": INK}
    element = svg_element("text", x=x, y=y, font_size=size, **usual | attributes)
    element.text = str(words)
    return element


def polygon_points(corners: Iterable[Iterable[float]]) -> str:
    """A polygon's `points`."""
    return " ".join(",".join(f"{each:.1f}" for each in corner) for corner in corners)


def svg_canvas(width: float, height: float, shapes: Iterable[Element]) -> Element:
    box = f"0 0 {width:g} {height:g}"
    return svg_element("svg", *shapes, xmlns="http://www.w3.org/2000/svg", viewBox=box)
